//! The connection to one agent process. It runs only while somebody waits on it, and has no task.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, PromptRequest, PromptResponse, RequestPermissionRequest, SessionId,
    SessionNotification,
};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, JsonRpcRequest, is_connection_terminated,
    is_incoming_transport_closed, on_receive_notification, on_receive_request,
};
use exeunt_host::Attachment;
use futures_util::future::{self, BoxFuture, Fuse, FusedFuture, FutureExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::permission::Permission;
use super::pipes::{self, Breach, Witness};
use super::trouble::{Trouble, in_one_line, seconds};

/// What an agent sends, in the order in which it did.
pub(super) enum Heard {
    Update(Box<SessionNotification>),
    Permission(Box<Permission>),
    /// The answer to a [prompt](Link::prompt).
    Finished(Box<Result<PromptResponse, Error>>),
}

pub(super) struct Link {
    /// How to log in, in the agent's words.
    pub logins: Vec<String>,
    agent: ConnectionTo<Agent>,
    driver: Fuse<BoxFuture<'static, Result<(), Error>>>,
    post: mpsc::UnboundedSender<Heard>,
    /// The driver reads on only once this is empty, so it holds one batch of reads at most.
    inbox: mpsc::UnboundedReceiver<Heard>,
    witness: Arc<Mutex<Witness>>,
    patience: Duration,
}

impl Link {
    /// `patience` is for each [call](Self::call).
    pub(super) async fn over(streams: Attachment, patience: Duration) -> Result<Self, Trouble> {
        let witness = Arc::<Mutex<Witness>>::default();
        let ((post, inbox), (connected, connection)) =
            (mpsc::unbounded_channel(), oneshot::channel());
        let (updates, permissions) = (post.clone(), post.clone());
        let client = Client
            .v1()
            .on_receive_notification(
                async move |update: SessionNotification, _| {
                    deliver(&updates, Heard::Update(Box::new(update)))
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    deliver(
                        &permissions,
                        Heard::Permission(Box::new(Permission { request, responder })),
                    )
                },
                on_receive_request!(),
            );
        let transport = pipes::transport(streams, Arc::clone(&witness));
        let driver = client.connect_with(transport, async move |agent: ConnectionTo<Agent>| {
            connected.send(agent).map_err(|_| Error::internal_error())?;
            future::pending().await
        });
        let mut driver = driver.boxed().fuse();
        tokio::select! {
            Ok(agent) = connection => Ok(Self { logins: Vec::new(), agent, driver, post, inbox, witness, patience }),
            ended = &mut driver => Err(lost(&witness, ended.err())),
        }
    }

    /// Asks, and drops whatever comes before the answer, such as a loaded session's replay.
    pub(super) async fn call<R: JsonRpcRequest>(
        &mut self,
        request: R,
    ) -> Result<R::Response, Trouble> {
        let method = request.method().to_owned();
        let (answer, limit) = (self.agent.send_request(request).block_task(), self.patience);
        let answered = tokio::time::timeout(limit, async {
            tokio::pin!(answer);
            loop {
                tokio::select! {
                    biased;
                    answer = &mut answer => break Ok(answer),
                    heard = self.next() => drop(heard?),
                }
            }
        });
        let Ok(answer) = answered.await else {
            return Err(self.complain(format!("did not answer {method} within {}", seconds(limit))));
        };
        while self.inbox.try_recv().is_ok() {}
        answer.and_then(|answer| answer.map_err(|error| self.blame(&method, error)))
    }

    /// Begins a turn, which is then [heard](Self::next).
    pub(super) fn prompt(&mut self, request: PromptRequest) -> Result<(), Trouble> {
        // What has come since the last turn is no part of this one.
        while self.next().now_or_never().transpose()?.is_some() {}
        let post = self.post.clone();
        // Prepared, the answer is posted behind every update that came before it.
        let sent = self.agent.prepare_request(request).on_receiving_result(move |answer| {
            future::ready(deliver(&post, Heard::Finished(answer.into())))
        });
        sent.map_err(|error| self.lost(Some(error)))
    }

    pub(super) fn cancel(&self, session: &SessionId) -> Result<(), Trouble> {
        let sent = self.agent.send_notification(CancelNotification::new(session.clone()));
        sent.map_err(|error| self.lost(Some(error)))
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Heard, Trouble> {
        poll_fn(|context| {
            if let Ok(heard) = self.inbox.try_recv() {
                return Poll::Ready(Ok(heard));
            }
            let ended = self.driver.poll_unpin(context);
            match (self.inbox.try_recv(), ended) {
                (Ok(heard), _) => Poll::Ready(Ok(heard)),
                (Err(_), Poll::Ready(ended)) => Poll::Ready(Err(self.lost(ended.err()))),
                (Err(_), Poll::Pending) if self.driver.is_terminated() => {
                    Poll::Ready(Err(self.lost(None)))
                }
                (Err(_), Poll::Pending) => Poll::Pending,
            }
        })
        .await
    }

    /// Tells the agent's own refusal from an answer that never came.
    pub(super) fn blame(&self, method: &str, error: Error) -> Trouble {
        if is_incoming_transport_closed(&error) || is_connection_terminated(&error) {
            self.lost(Some(error))
        } else if error.code == ErrorCode::AUTH_REQUIRED {
            Trouble::Login(self.logins.clone())
        } else {
            Trouble::Refused { method: method.to_owned(), error: error.into() }
        }
    }

    /// What the agent did wrong, as a verb phrase.
    pub(super) fn complain(&self, what: impl fmt::Display) -> Trouble {
        self.witness.lock().complaint(what).into()
    }

    fn lost(&self, error: Option<Error>) -> Trouble {
        lost(&self.witness, error)
    }
}

fn lost(witness: &Mutex<Witness>, error: Option<Error>) -> Trouble {
    let witness = witness.lock();
    match (&witness.breach, error) {
        (Some(Breach::Host(error)), _) => error.clone().into(),
        (Some(Breach::Agent(what)), _) => witness.complaint(what).into(),
        (None, error) => {
            let cause = error.map(|error| format!(" ({})", in_one_line(&error)));
            witness.complaint(format!("broke the connection{}", cause.unwrap_or_default())).into()
        }
    }
}

fn deliver(post: &mpsc::UnboundedSender<Heard>, heard: Heard) -> Result<(), Error> {
    post.send(heard).map_err(|_| Error::internal_error())
}
