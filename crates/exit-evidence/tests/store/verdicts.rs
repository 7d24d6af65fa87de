//! What the store says of a worker, and on what evidence.

use super::*;

#[test]
fn a_read_exit_is_still_held() {
    let host = Host::new();
    let run = host.start("a");
    assert_eq!(host.verdict(&run.id), LIVE);
    let id = host.finish(run);
    for _ in 0..3 {
        assert_eq!(host.verdict(&id).ending(), Some(Ending::Code(7)));
        assert_eq!(host.store.list().unwrap().len(), 1);
        assert_eq!(host.store.resolve(id.name()).unwrap(), Some(id.clone()));
    }
}

#[test]
fn a_signal_is_not_a_code() {
    let host = Host::new();
    let mut run = host.start("a");
    run.child.kill().unwrap();
    let id = host.finish(run);
    assert_eq!(host.verdict(&id).ending(), Some(Ending::Signal(9.try_into().unwrap())));
}

#[test]
fn a_reused_name_inherits_no_exit() {
    let host = Host::new();
    let old = host.run("a");
    assert_eq!(host.verdict(&mint("a")), unverifiable(Reason::NameReused));
    assert_eq!(host.verdict(&mint("b")), unverifiable(Reason::NoRecord));

    let new = host.start("a");
    assert_eq!(host.verdict(&new.id), LIVE);
    assert_eq!(host.verdict(&old).ending(), Some(Ending::Code(7)));
    assert_eq!(host.store.resolve(old.name()).unwrap(), Some(new.id.clone()));
}

#[test]
fn an_incarnation_answers_only_to_its_own_name() {
    let host = Host::new();
    let misnamed = WorkerId::new("b".parse().unwrap(), host.run("a").incarnation());
    assert_eq!(host.verdict(&misnamed), unverifiable(Reason::NoRecord));
    assert!(!host.store.consume(&misnamed).unwrap());
}

#[test]
fn a_name_resolves_to_its_last_claimant_even_if_the_clock_went_back() {
    let host = Host::new();
    let [_, last] = ["a", "a"].map(|name| host.run(name));
    host.edit(&last, |record| record["started_at"] = "2001-01-01T00:00:00Z".into());
    assert_eq!(host.store.resolve(last.name()).unwrap(), Some(last));
}

#[test]
fn a_file_system_that_ignores_case_lends_no_worker_to_another_name() {
    let host = Host::new();
    let incarnation = host.run("a").incarnation();
    let names = host.dir.path().join("names");
    fs::rename(names.join("a"), names.join("A")).unwrap();

    let misnamed = WorkerId::new("A".parse().unwrap(), incarnation);
    assert_eq!(host.store.resolve(misnamed.name()).unwrap(), None);
    assert_eq!(host.verdict(&misnamed), unverifiable(Reason::NoRecord));
}

#[test]
fn a_vanished_process_has_an_unknown_status() {
    let host = Host::new();
    let mut run = host.start("a");
    host.orphan(&run.id);
    assert_eq!(host.verdict(&run.id), Verdict::Live { orphaned: true });
    run.child.wait().unwrap();
    let receipt = host.receipt(&run.id);
    assert_eq!(receipt.exit().ending(), Ending::StatusUnknown);
    assert_eq!(host.receipt(&run.id), receipt);
}

#[test]
fn a_receipt_whose_rename_a_crash_undid_keeps_its_status() {
    for is_elsewhere in [false, true] {
        let host = Host::new();
        let run = host.start("a");
        host.orphan(&run.id);
        if is_elsewhere {
            host.edit(&run.id, |record| record["place"]["machine"] = "another".into());
        }
        let unfinished = fs::read(host.file(&run.id)).unwrap();
        let id = host.finish(run);
        let receipt = host.receipt(&id);
        fs::rename(host.file(&id), host.spare(&id)).unwrap();
        fs::write(host.file(&id), unfinished).unwrap();

        assert_eq!(host.receipt(&id), receipt);
        assert!(!host.spare(&id).exists());
        assert_eq!(host.receipt(&id).exit().ending(), Ending::Code(7));
    }
}

#[test]
fn half_a_receipt_is_no_receipt() {
    let host = Host::new();
    let run = host.start("a");
    host.orphan(&run.id);
    let unfinished = fs::read(host.file(&run.id)).unwrap();
    let id = host.finish(run);
    let finished = fs::read(host.file(&id)).unwrap();
    fs::write(host.spare(&id), &finished[..finished.len() - 2]).unwrap();
    fs::write(host.file(&id), unfinished).unwrap();
    assert_eq!(host.verdict(&id).ending(), Some(Ending::StatusUnknown));
}

#[test]
fn a_vanished_process_has_ended_even_if_that_cannot_be_written_down() {
    let host = Host::new();
    let mut run = host.start("a");
    host.orphan(&run.id);
    run.child.wait().unwrap();
    fs::remove_file(host.spare(&run.id)).unwrap();
    fs::create_dir(host.spare(&run.id)).unwrap();
    assert_eq!(host.verdict(&run.id).ending(), Some(Ending::StatusUnknown));
}

#[test]
fn a_zombie_has_ended_but_its_living_observer_has_the_last_word() {
    let host = Host::new();
    let mut run = host.start("a");
    drop(run.child.stdin.take());
    let pid = WaitId::Pid(Pid::from_child(&run.child));
    waitid(pid, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
    assert_eq!(host.verdict(&run.id), unverifiable(Reason::AwaitingReceipt));
    assert_eq!(host.verdict(&host.finish(run)).ending(), Some(Ending::Code(7)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_runs_until_its_last_thread_ends() {
    const MAIN_THREAD_LEAVES: &str = "
import ctypes, sys, threading
def rest():
    while open('/proc/self/stat').read().split()[2] != 'Z': pass
    print(flush=True); sys.stdin.read()
threading.Thread(target=rest).start()
ctypes.CDLL(None).pthread_exit(None)";

    let host = Host::new();
    let mut python = Command::new("python3");
    python.args(["-c", MAIN_THREAD_LEAVES]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = python.spawn().unwrap();
    let id = mint("a");
    host.store.claim(Claim::new(id.clone(), child.id(), ())).unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().is_some());
    let verdict = host.verdict(&id);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(verdict, LIVE);
}

#[test]
fn a_receipt_is_never_overwritten() {
    let host = Host::new();
    let run = host.start("a");
    let (mut stale, mut staler) = (run.record.clone(), run.record.clone());
    let id = host.finish(run);
    let first = host.receipt(&id);

    let other = ObservedExit::waited(id.incarnation(), Command::new("true").status().unwrap());
    host.store.record_exit(&mut stale, other, []).unwrap();
    assert_eq!(stale.receipt(), Some(&first));
    host.store.amend(&mut staler.clone()).unwrap();
    host.store.request_stop(&mut staler, || Ok::<_, ()>(())).unwrap();
    assert!(!staler.stop_requested());
    assert_eq!(host.receipt(&id), first);
}

#[test]
fn the_exit_of_one_run_is_no_receipt_for_another() {
    let host = Host::new();
    let mut run = host.start("a");
    let other =
        ObservedExit::waited(mint("a").incarnation(), Command::new("true").status().unwrap());
    assert!(host.store.record_exit(&mut run.record, other, []).is_err());
    assert_eq!((run.record.receipt(), host.verdict(&run.id)), (None, LIVE));
}

#[test]
fn only_a_stop_that_was_sent_is_a_fact_on_the_receipt() {
    for sent in [Ok(()), Err(())] {
        let host = Host::new();
        let run = host.start("a");
        assert_eq!(host.store.request_stop(&mut run.record.clone(), || sent), sent);
        assert_eq!(host.receipt(&host.finish(run)).stop_requested(), sent.is_ok());
    }
}

#[test]
fn survivors_past_the_limit_are_counted() {
    let host = Host::new();
    let mut run = host.start("a");
    let exit = ObservedExit::waited(run.id.incarnation(), run.child.wait().unwrap());
    let survivors = vec![ProcessId { pid: 2, start: 3 }; Receipt::MAX_SURVIVORS + 5];
    host.store.record_exit(&mut run.record, exit, survivors).unwrap();
    let receipt = host.receipt(&run.id);
    assert_eq!(
        (receipt.survivors().len(), receipt.survivors_omitted()),
        (Receipt::MAX_SURVIVORS, 5)
    );
}

#[test]
fn a_damaged_record_harms_no_other() {
    let host = Host::new();
    let [cut, swapped, newer, sound] =
        ["cut", "swapped", "newer", "sound"].map(|name| host.run(name));
    fs::write(host.file(&cut), "{\"format\":1,").unwrap();
    fs::copy(host.file(&sound), host.file(&swapped)).unwrap();
    host.edit(&newer, |record| record["format"] = 2.into());

    let listed = host.store.list().unwrap();
    let verdict = |id| listed.iter().find(|found| found.id == id).unwrap().verdict.clone();
    assert_eq!(verdict(cut.clone()), unverifiable(Reason::Damaged));
    assert_eq!(verdict(swapped), unverifiable(Reason::Damaged));
    assert_eq!(verdict(newer), unverifiable(Reason::NewerFormat));
    assert_eq!(verdict(sound).ending(), Some(Ending::Code(7)));

    assert!(matches!(host.refusal(&mint("cut"), |it| it), ClaimError::NameInUse(id) if id == cut));
    assert!(!host.store.consume(&cut).unwrap());
    assert!(host.store.forget(&cut).unwrap());
    host.run("cut");
}

#[test]
fn a_flipped_digit_is_damage() {
    let host = Host::new();
    let id = host.run("a");
    let sound = fs::read_to_string(host.file(&id)).unwrap();
    fs::write(host.file(&id), sound.replace(r#""code":7"#, r#""code":0"#)).unwrap();
    assert_eq!(host.verdict(&id), unverifiable(Reason::Damaged));

    // Release 0.1.0 wrote no checksum.
    host.edit(&id, |_| {});
    assert_eq!(host.verdict(&id).ending(), Some(Ending::Code(0)));
}

#[test]
fn a_stray_file_among_the_names_spoils_no_listing() {
    let host = Host::new();
    fs::write(host.file(&host.run("a")), "").unwrap();
    fs::write(host.dir.path().join("names/stray"), "").unwrap();
    assert_eq!(host.store.list().unwrap()[0].id.name().as_str(), "a");
}

#[test]
fn the_observer_mends_a_record_that_was_damaged_under_it() {
    let host = Host::new();
    let run = host.start("a");
    fs::write(host.file(&run.id), "").unwrap();
    assert_eq!(host.verdict(&host.finish(run)).ending(), Some(Ending::Code(7)));
}

#[test]
fn an_update_that_is_refused_says_why_and_leaves_a_newer_record_alone() {
    let host = Host::new();
    let mut run = host.start("a");
    host.edit(&run.id, |record| record["format"] = 2.into());
    let refused = host.store.amend(&mut run.record).unwrap_err();
    assert_eq!(refused.cause().to_string(), "its record is in a newer format");
    assert_eq!(host.verdict(&run.id), unverifiable(Reason::NewerFormat));
}

#[tokio::test]
async fn a_store_is_an_exit_source() {
    let host = Host::new();
    let (id, source): (_, &dyn ExitSource<Error = _>) = (host.run("a"), &host.store);
    assert_eq!(source.inspect(&id).await.unwrap().ending(), Some(Ending::Code(7)));
    assert!(source.consume(&id).await.unwrap());
    assert_eq!(source.seal(&id).await.unwrap(), Seal::Unprovable);
}
