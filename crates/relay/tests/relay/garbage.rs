//! What is not the protocol is refused at once, while the stream is still open.

use std::io;

use exeunt_host::Host;
use exeunt_relay::{RemoteHost, Transport};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use crate::support::{Machine, soon};
use crate::wire::{CREDIT, LAST, MORE, Net, OPEN, Raw, frame};

#[tokio::test]
async fn a_bad_frame_is_refused_on_its_header() {
    let (machine, open) = (Machine::new(), frame(OPEN, 1, b""));
    let too_many = Vec::from_iter((0..5000).flat_map(|channel| frame(OPEN, channel, b"")));
    for (bytes, why) in [
        (vec![LAST, 0, 0, 0, 1, 255, 255, 255, 255], "not 4294967295"),
        (vec![MORE, 0, 0, 0, 1, 0, 1, 0, 1], "not 65537"),
        (b"GET / HTTP/1.1\r\n".to_vec(), "no frame of kind 71"),
        (frame(CREDIT, 1, b"x"), "not 1"),
        (open.repeat(2), "opened twice"),
        ([open.clone(), frame(CREDIT, 1, &[255; 4])].concat(), "granted over"),
        (too_many, "at most 4096 channels"),
    ] {
        let mut client = Raw::new(&machine).await;
        client.write(&bytes).await;
        let refusal = client.refusal().await;
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[tokio::test]
async fn a_sender_cannot_run_past_its_credit() {
    let machine = Machine::new();
    let mut client = Raw::new(&machine).await;
    client.ask(json!({"events": {"follow": true}})).await;
    client.write(&frame(MORE, 1, &[0; 60_000]).repeat(5)).await;
    assert!(client.refusal().await.contains("ran past its credit"));
}

#[tokio::test]
async fn an_endless_message_is_refused_and_costs_only_its_channel() {
    let machine = Machine::new();
    let mut client = Raw::new(&machine).await;
    client.write(&frame(OPEN, 99, b"")).await;
    let mut sent = 0;
    let refusal = loop {
        client.write(&frame(MORE, 99, &[b' '; 65_536])).await;
        sent += 65_536;
        let reply = client.read().await;
        if reply[0] == LAST {
            break String::from_utf8_lossy(&reply).into_owned();
        }
    };
    assert!(refusal.contains("over_limit") && sent < 17 << 20, "{refusal}");
    assert_eq!(client.say(b"{\"host\": ").await["error"]["code"], "invalid");
    assert!(client.ask(json!({"identity": {}})).await["ok"].is_string());
}

#[tokio::test]
async fn a_bad_hello_is_refused() {
    let machine = Machine::new();
    let endless = [&b"exeunt-client "[..], &[b' '; 300_000]].concat();
    for (hello, why) in [
        (&b"x"[..], "must begin with"),
        (b"exeunt-client nonsense\n", "makes no sense"),
        (b"exeunt-client {\"protocol\":2}\n", "speaks protocol 2"),
        (&endless, "256 KiB"),
    ] {
        let mut client = Raw::silent(&machine).await;
        client.write(hello).await;
        let refusal = client.refusal().await;
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[tokio::test]
async fn random_frames_start_nothing_and_hang_nothing() {
    let (machine, mut random) =
        (Machine::new(), TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]));
    for _ in 0..300 {
        let mut client = Raw::new(&machine).await;
        for _ in 0..random.next_u32() % 12 {
            let mut body = vec![0; [0, 0, 4, 30][random.next_u32() as usize % 4]];
            random.fill_bytes(&mut body);
            client.write(&frame(random.next_u32() as u8 % 6, random.next_u32() % 3, &body)).await;
        }
        let outcome = client.leave().await;
        assert!(matches!(outcome, Ok(()) | Err(exeunt_relay::ServeError::Protocol(_))));
    }
    assert_eq!(machine.host.list().await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_client_refuses_garbage_and_does_not_reconnect_for_more() {
    let endless =
        Transport::streams(async || io::Result::Ok((tokio::io::repeat(b'y'), tokio::io::sink())));
    let refusal = soon(RemoteHost::builder("far", endless).build().identity()).await;
    assert_eq!(refusal.unwrap_err().code(), "incompatible");

    let machine = Machine::new();
    let net = Net::to(&machine);
    *net.rewrite.lock() =
        |sent| if sent[0] == LAST { vec![LAST, 0, 0, 0, 1, 9, 9, 9, 9] } else { sent };
    assert_eq!(soon(net.host().events(None, true)).await.err().unwrap().code(), "incompatible");
    assert_eq!(net.traffic.lock().links, 1);
}
