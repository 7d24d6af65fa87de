//! What a spec can ask for.

use exeunt_pty_supervisor::*;

use crate::fixture::*;

#[tokio::test]
async fn a_spec_is_built_as_a_command_is() {
    let cleared = Spec::new("env").env("EARLY", "1").env_clear().envs([("A", "1"), ("B", "two")]);
    assert_eq!(output_of(cleared.clone()).await, "A=1\nB=two\n");
    assert_eq!(output_of(cleared.pty(Size::default(), Mode::Raw)).await, "A=1\nB=two\n");
    let renamed = Spec::new("cat").arg0("-login").arg("/proc/self/cmdline");
    assert_eq!(output_of(renamed).await, "-login\0/proc/self/cmdline\0");
}

#[tokio::test]
async fn a_terminal_has_a_size_in_pixels() {
    let show =
        "do { ioctl(STDIN, 0x5413, $s = ' ' x 8); print qq(@{[unpack 'S4', $s]}\\n) } while <>";
    let size = Size { cols: 100, rows: 30 }.with_pixels(1000, 600);
    let mut run = Run::start(perl(show).pty(size, Mode::Raw));
    assert_eq!(run.line().await, "30 100 1000 600");
    run.control.resize(Size::default().with_pixels(640, 384)).unwrap();
    run.process.take_input().unwrap().write(b"\n").await.unwrap();
    assert_eq!(run.line().await, "24 80 640 384");
}

#[tokio::test]
async fn no_name_of_a_program_confuses_its_probe() {
    let mut run = Run::start(perl("$0 = qq(a\\) Z 1 \\xff\\n\\(); print qq(\\n); sleep 600"));
    run.line().await;
    assert_eq!(id_of(run.process.pid()), run.process.id());
    assert_eq!(Presence::of(run.process.id()), Presence::Present);
}
