//! Looking, stopping, abandoning and listing.

use std::time::Duration;

use exeunt_exit_evidence::{Ending, Incarnation, WorkerId};
use exeunt_recovery::{Abandoned, Filter, HostName, Remedy, State};
use futures_util::TryStreamExt;

use crate::rig::{Rig, line, order};

pub(crate) async fn stop(rig: &Rig, id: &WorkerId) -> String {
    line(&rig.coordinator().stop(&rig.stored(id).await, Duration::ZERO).await.unwrap().swept)
}

pub(crate) async fn abandon(rig: &Rig, id: &WorkerId, by: &str) -> Abandoned {
    rig.coordinator().abandon(&rig.stored(id).await, by, Some("lost".into())).await.unwrap()
}

async fn look(rig: &Rig, id: &WorkerId) -> (Remedy, Option<String>) {
    let look = rig.coordinator().look(&rig.stored(id).await).await.unwrap();
    (look.remedy(), look.deferral().map(|why| why.code().into_owned()))
}

on_both! {
    async fn a_stop_settles_on_the_receipt(engine) {
        let rig = Rig::on(engine).await;
        let (live, ended) = (rig.run("a").await, rig.ended("b", 7).await);
        assert_eq!(stop(&rig.failing(&["stop on near: done"]), &live).await, "a settled stopped");
        assert_eq!(stop(&rig, &ended).await, "b settled exited");
        assert_eq!(rig.near().lock().stops, [live, ended]);
        assert!(rig.near().lock().records.is_empty());
    }

    async fn a_stop_without_its_intent_recorded_sends_nothing(engine) {
        let rig = Rig::on(engine).await;
        let dispatch = rig.stored(&rig.run("a").await).await;
        rig.failing(&["replace"]).coordinator().stop(&dispatch, Duration::ZERO).await.unwrap_err();
        assert!(rig.near().lock().stops.is_empty());
    }

    async fn a_sweep_never_stops_a_worker(engine) {
        let rig = Rig::on(engine).await;
        let id = rig.run("a").await;
        assert_eq!(stop(&rig.failing(&["identity on near"]), &id).await, "a deferred host_unreachable");
        assert_eq!(stop(&rig.failing(&["stop on near"]), &id).await, "a deferred stop_failed");
        assert_eq!(rig.sweep().await, ["a adopted stopping"]);
        assert_eq!(look(&rig, &id).await, (Remedy::Stop, None));
        assert!(rig.near().lock().stops.is_empty());

        rig.near().lock().exit(&id, 0);
        assert_eq!(rig.sweep().await, ["a settled exited"]);
        assert!(rig.stored(&id).await.stop_ordered_at().is_some());
    }

    async fn stopping_an_unconfirmed_start_forbids_or_ends_it(engine) {
        let rig = Rig::on(engine).await;
        assert_eq!(stop(&rig, &rig.unconfirmed("a", false).await).await, "a settled not_started");
        assert_eq!(stop(&rig, &rig.unconfirmed("b", true).await).await, "b settled stopped");
    }

    async fn abandoning_asks_no_host_and_claims_no_death(engine) {
        let rig = Rig::on(engine).await;
        let id = rig.run("a").await;
        let no_host = rig.hooked(|step| {
            assert!(!step.contains("near"));
            async { true }
        });
        let Abandoned::Now(first) = abandon(&no_host, &id, "ann").await else { panic!() };
        let note = first.abandonment().unwrap();
        assert_eq!((&*note.by, note.reason.as_deref(), first.ending()), ("ann", Some("lost"), None));
        assert_eq!(abandon(&rig, &id, "bob").await, Abandoned::Already(first));
        assert_eq!(stop(&no_host, &id).await, "a deferred abandoned");
        assert!(rig.failing(&["identity on near"]).sweep().await.is_empty());
    }

    async fn an_abandoned_worker_that_turns_up_ended_is_released(engine) {
        let rig = Rig::on(engine).await;
        let (id, never) = (rig.run("a").await, rig.unconfirmed("b", false).await);
        abandon(&rig, &id, "ann").await;
        abandon(&rig, &never, "ann").await;
        assert!(rig.sweep().await.is_empty());
        rig.near().lock().exit(&id, 9);
        assert!(rig.sweep().await.is_empty());

        let stored = rig.stored(&id).await;
        assert_eq!((stored.state(), stored.ending()), (State::Abandoned, Some(Ending::Code(9))));
        assert_eq!(rig.near().lock().consumed, [id]);
        assert!(rig.ledger.due_hosts().await.unwrap().is_empty());
    }

    async fn a_settled_dispatch_cannot_be_abandoned(engine) {
        let rig = Rig::on(engine).await;
        let id = rig.ended("a", 0).await;
        rig.sweep().await;
        assert_eq!(abandon(&rig, &id, "ann").await, Abandoned::Settled(rig.stored(&id).await));
    }

    async fn a_look_names_the_remedy_and_changes_nothing(engine) {
        let rig = Rig::on(engine).await;
        let (live, ended, lost) = (rig.run("a").await, rig.ended("b", 0).await, rig.run("c").await);
        let unsent = rig.unconfirmed("d", false).await;
        rig.near().lock().records.remove(&lost);
        let before = rig.all().await;

        assert_eq!(look(&rig, &live).await, (Remedy::Wait, None));
        assert_eq!(look(&rig, &ended).await, (Remedy::Sweep, None));
        assert_eq!(look(&rig, &unsent).await, (Remedy::Sweep, None));
        assert_eq!(look(&rig, &lost).await, (Remedy::Abandon, Some("no_record".into())));
        let cut = rig.failing(&["inspect on near"]);
        assert_eq!(look(&cut, &live).await, (Remedy::Retry, Some("host_unreachable".into())));
        assert_eq!(rig.all().await, before);
        assert!(rig.near().lock().fences.is_empty());

        rig.sweep().await;
        assert_eq!(look(&rig, &ended).await, (Remedy::Nothing, None));
    }

    async fn a_look_says_under_which_name_it_found_the_host(engine) {
        let rig = Rig::on(engine).await;
        let dispatch = rig.stored(&rig.run("a").await).await;
        let near = rig.hosts.lock().remove("near").unwrap();
        assert_eq!(rig.coordinator().look(&dispatch).await.unwrap().via, None);
        rig.hosts.lock().insert("moved".into(), near);
        let look = rig.coordinator().look(&dispatch).await.unwrap();
        assert_eq!((look.remedy(), look.via), (Remedy::Wait, Some(HostName::new("moved"))));
    }

    async fn a_refused_namesake_hides_no_worker(engine) {
        let rig = Rig::on(engine).await;
        let id = rig.run("a").await;
        rig.submit(order("near", "a")).await.unwrap_err();
        rig.submit(order("far", "a")).await.unwrap();
        let newest = rig.coordinator().newest(&HostName::new("near"), id.name()).await;
        assert_eq!(newest.unwrap().unwrap().id(), &id);
    }

    async fn a_listing_filters_by_state_host_and_label(engine) {
        let rig = Rig::on(engine).await;
        let ended = rig.ended("a", 0).await;
        rig.submit(order("near", "b").label("team", "x")).await.unwrap();
        rig.submit(order("far", "c").label("team", "x").label("size", "s")).await.unwrap();
        rig.sweep().await;

        let (all, coordinator) = (Filter::default, rig.coordinator());
        for (filter, names) in [
            (all().state(State::Exited), "a"),
            (all().state(State::Exited).state(State::Running), "abc"),
            (all().host(HostName::new("near")).label("team", "x"), "b"),
            (all().label("team", "x").label("size", "s"), "c"),
            (all().label("team", "y"), ""),
        ] {
            let found = coordinator.list(filter).map_ok(|it| it.id().name().to_string());
            let mut found: Vec<String> = found.try_collect().await.unwrap();
            found.sort();
            assert_eq!(found.concat(), names);
        }
        for (name, incarnation) in [("b", ended.incarnation()), ("a", Incarnation::mint().unwrap())] {
            let other = WorkerId::new(name.parse().unwrap(), incarnation);
            assert_eq!(coordinator.find(&other).await.unwrap(), None);
        }
    }
}
