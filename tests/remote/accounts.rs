//! Accounts as people set them up.

use std::fs;

use crate::support::{Finish, Sshd, in_parallel, program};

/// Each login shell, the start-up file in which its users set `PATH`, and how they do that.
const SHELLS: [(&str, &str, &str); 5] = [
    ("sh", ".profile", "PATH=$HOME/tools:$PATH; export PATH"),
    ("bash", ".bash_profile", "export PATH=$HOME/tools:$PATH"),
    ("zsh", ".zshrc", "export PATH=$HOME/tools:$PATH"),
    ("fish", ".config/fish/config.fish", "status is-login; and set -x PATH $HOME/tools $PATH"),
    ("tcsh", ".login", "setenv PATH $HOME/tools:$PATH"),
];

#[test]
fn under_every_login_shell_arguments_stay_text_and_login_finds_the_users_tools() {
    in_parallel(SHELLS.len(), SHELLS.len(), |n| {
        let (shell, file, setting) = SHELLS[n];
        let Some(sshd) = program(shell).and_then(|shell| Sshd::bare(&shell)) else { return };
        sshd.install();
        sshd.far.bash("mkdir -p tools .config/fish; ln -s /usr/bin/printf tools/tool").passes();
        fs::write(sshd.far.dir().join(file), format!("echo Welcome\n{setting}\n")).unwrap();
        let home = sshd.client();

        let words = ["a b", "it's", "$HOME", "!!", "\\", "a\nb", "", "~", "*"];
        let run =
            |how: &[&str]| home.run(&[&["run", "--on", "box"], how, &["<%s>"], &words].concat());
        let printed = String::from_iter(words.map(|word| format!("<{word}>")));
        assert_eq!(run(&["--", "printf"]).passes().text(), printed, "{shell}");
        assert_eq!(run(&["--login", "--", "tool"]).passes().text(), printed, "{shell}");
        run(&["--", "tool"]).code(127).says("/usr/bin:/bin").says("--login");
    });
}

#[test]
fn a_start_up_file_may_chatter_on_both_streams() {
    let Some(sshd) = program("zsh").and_then(|zsh| Sshd::bare(&zsh)) else { return };
    sshd.install();
    let chatter = r"printf 'hello\n\033[1mno newline'; seq 2000 >&2";
    fs::write(sshd.far.dir().join(".zshenv"), chatter).unwrap();
    assert_eq!(sshd.client().run(&["run", "--on", "box", "echo", "hi"]).passes().text(), "hi\n");
}

#[test]
fn a_worker_has_the_remote_environment_and_home() {
    let Some(sshd) = Sshd::start() else { return };
    let (home, there) = (sshd.client(), sshd.far.dir().canonicalize().unwrap());
    fs::create_dir(there.join("project")).unwrap();
    let show = |options: &[&str]| {
        let script = ["--", "sh", "-c", r#"echo "$(pwd -P) $OURS $GIVEN""#];
        let mut run = home.command(&[&["run", "--on", "box"], options, &script].concat());
        run.env("OURS", "leaked").finish()
    };
    let there = there.display();
    assert_eq!(show(&["--env", "GIVEN=a=b"]).passes().line(), format!("{there}  a=b"));
    for dir in ["project", "~/project"] {
        assert_eq!(show(&["--cwd", dir]).passes().line(), format!("{there}/project"));
    }
    assert_eq!(show(&["--cwd", "missing"]).code(126).says("missing").text(), "");
}
