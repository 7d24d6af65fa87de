//! What the console asks of the program around it.

use async_trait::async_trait;
use exeunt_attach::Plan;
use exeunt_detached::BoxError;
use exeunt_host::evidence::WorkerId;
use exeunt_recovery::{Coordinator, HostName};

/// The ledger, the agents and the settings of the program that runs a console.
///
/// Every method has a default, with which the console does without that part.
#[async_trait]
pub trait Surroundings: Send + Sync + 'static {
    /// The coordinator of the dispatches, if there is a ledger by now. This is asked often.
    async fn ledger(&self) -> Result<Option<Coordinator>, BoxError> {
        Ok(None)
    }

    /// Who is recorded as having abandoned a dispatch.
    fn operator(&self) -> String {
        "the console".to_owned()
    }

    /// The key that ends an [`attach`](Self::attach), as a person would write it. Without one,
    /// attaching is not offered.
    fn detach_key(&self) -> Option<String> {
        None
    }

    /// Joins a worker's terminal, and says in a few words how that ended. The console has left the
    /// user's terminal as it found it, and neither reads nor writes it meanwhile.
    async fn attach(&self, _host: &HostName, _id: &WorkerId) -> Result<String, BoxError> {
        Err("this console cannot attach".into())
    }

    /// Makes the link to a host that has refused one as unauthenticated. This has the terminal, as
    /// [`attach`](Self::attach) does, so it may prompt.
    async fn log_in(&self, _host: &HostName) -> Result<(), BoxError> {
        Err("this console cannot log in".into())
    }

    /// The plan for a new conversation, from the words after `/new`. With no words it is the
    /// default, if there is one.
    async fn plan(&self, _words: Vec<String>) -> Result<Option<Plan>, BoxError> {
        Ok(None)
    }

    /// Remembers the model that the user has chosen in this plan. Calls never overlap.
    async fn save_model(&self, _plan: &Plan) -> Result<(), BoxError> {
        Ok(())
    }

    /// The text to begin the draft with.
    async fn take_draft(&self) -> Result<String, BoxError> {
        Ok(String::new())
    }

    /// Keeps a draft that is unsent at the exit. If this fails, the [`Farewell`](crate::Farewell) has it.
    async fn keep_draft(&self, _draft: &str) -> Result<(), BoxError> {
        Err("this console has nowhere to keep it".into())
    }
}

pub(crate) struct Bare;

impl Surroundings for Bare {}
