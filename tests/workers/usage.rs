//! What a worker used, and whom the kernel kills when memory runs out.

use crate::support::Home;

#[test]
fn an_exit_has_the_cpu_time_and_the_peak_memory_of_the_worker_and_its_children() {
    let home = Home::new();
    let busy = "import time\nheld = b'x' * 100_000_000\nwhile time.process_time() < .3: pass";
    let id = home.start(&[], &format!("python3 -c \"{busy}\"; exit 3"));
    let usage = &home.wait(&id)["usage"];
    assert!(usage["cpu_ms"].as_u64().unwrap() >= 290, "{usage}");
    let peak = usage["peak_memory"].as_u64().unwrap();
    assert!((100_000_000..200_000_000).contains(&peak), "{usage}");
    assert_eq!(&home.status(&id)["usage"], usage);

    let idle = home.wait(&home.start(&[], "true"));
    assert!(idle["usage"]["peak_memory"].as_u64().unwrap() < 50_000_000, "{idle}");
}

#[test]
fn the_kernel_would_kill_a_worker_for_memory_before_its_keeper() {
    let script = "cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj";
    let said = Home::new().run(&["run", "--", "sh", "-c", script]).passes().text();
    let scores: Vec<i32> = said.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(scores[1], (scores[0] + 100).min(1000));
}
