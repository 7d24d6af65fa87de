//! The coordinator against model hosts, and against both real databases.
#![cfg(test)]

/// Makes of each `async fn(Engine)` a module of two tests, one for each database.
macro_rules! on_both {
    ($(async fn $name:ident($engine:ident) $body:block)+) => {$(
        mod $name {
            use super::*;
            async fn check($engine: crate::storage::Engine) $body
            #[tokio::test]
            async fn sqlite() {
                check(crate::storage::Engine::Sqlite).await;
            }
            #[tokio::test]
            async fn postgres() {
                let Some(()) = crate::postgres::installed() else { return };
                check(crate::storage::Engine::Postgres).await;
            }
        }
    )+};
}

mod crashes;
mod databases;
mod dispatching;
mod hosts;
mod operating;
mod postgres;
mod races;
mod rig;
mod servers;
mod simulation;
mod storage;
mod sweeping;
mod views;
mod watching;
