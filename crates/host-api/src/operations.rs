//! The macro that turns the list of a host's operations into traits and messages.

/// Defines `Host`, `Proxy`, `Call` and `Answer`. Each operation ends in `;` or in a default body.
///
/// The `calls` are about one worker and have one reply, so a proxy treats them all alike. It has a
/// method of its own for each of the `others`.
macro_rules! operations {
    (
        calls {$(
            $(#[$doc:meta])*
            fn $name:ident(id $(, $arg:ident: $type:ty)*) -> Result<$reply:ty>
                as $variant:ident($kind:ident) $body:tt
        )+}
        others {$(
            $(#[$other_doc:meta])*
            fn $other:ident($($other_arg:ident: $other_type:ty),*) -> Result<$other_reply:ty>
                $other_body:tt
        )+}
    ) => {
        /// The only authority on some workers.
        ///
        /// Every operation names one incarnation, and checks it before it does anything. None has a
        /// time limit unless it says so: drop the future to stop waiting, which affects no worker.
        #[allow(unused_variables, reason = "default bodies ignore their arguments")]
        #[async_trait]
        pub trait Host: ExitSource<Error = HostError> {
            $($(#[$other_doc])*
            async fn $other(&self, $($other_arg: $other_type),*) -> Result<$other_reply> $other_body)+
            $($(#[$doc])*
            async fn $name(&self, id: &WorkerId, $($arg: $type),*) -> Result<$reply> $body)+
        }

        /// Something that passes requests on to another host. Every proxy is a [`Host`].
        #[allow(unused_variables, reason = "default bodies ignore their arguments")]
        #[async_trait]
        pub trait Proxy: ExitSource<Error = HostError> {
            /// Passes the call on, and gives the answer of the same name.
            async fn call(&self, call: Call) -> Result<Answer>;
            $($(#[$other_doc])*
            async fn $other(&self, $($other_arg: $other_type),*) -> Result<$other_reply> $other_body)+
        }

        #[async_trait]
        impl<P: Proxy> Host for P {
            $(async fn $other(&self, $($other_arg: $other_type),*) -> Result<$other_reply> {
                Proxy::$other(self, $($other_arg),*).await
            })+
            $(async fn $name(&self, id: &WorkerId, $($arg: $type),*) -> Result<$reply> {
                match self.call(Call::$variant { id: id.clone(), $($arg),* }).await? {
                    Answer::$variant(reply) => Ok(reply),
                    _ => Err(HostError::Internal("a proxy answered another call".to_owned())),
                }
            })+
        }

        /// A request about one worker, as data. Each variant is the [`Host`] method of that name.
        #[allow(missing_docs)]
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum Call {
            $($variant { id: WorkerId, $($arg: $type),* }),+
        }

        /// The reply to the [`Call`] of the same name.
        #[allow(missing_docs)]
        #[derive(Debug, Serialize)]
        #[serde(untagged)]
        #[non_exhaustive]
        pub enum Answer {
            $($variant($reply)),+
        }

        impl Call {
            /// The name of every call.
            pub const NAMES: &[&str] = &[$(stringify!($name)),+];

            /// Its name, which is that of its method and its key in JSON.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant { .. } => stringify!($name)),+ }
            }

            /// The worker that it is about.
            pub fn id(&self) -> &WorkerId {
                match self { $(Self::$variant { id, .. })|+ => id }
            }

            /// Whether it may be repeated, and whether it may take long.
            pub fn kind(&self) -> CallKind {
                match self { $(Self::$variant { .. } => CallKind::$kind),+ }
            }

            /// The function that reads its answer back from JSON.
            pub fn answer_parser(&self) -> fn(Value) -> serde_json::Result<Answer> {
                match self {
                    $(Self::$variant { .. } => |json| from_value(json).map(Answer::$variant)),+
                }
            }

            /// Calls the host's method.
            pub async fn apply(self, host: &dyn Host) -> Result<Answer> {
                match self {$(
                    Self::$variant { id, $($arg),* } => {
                        host.$name(&id, $($arg),*).await.map(Answer::$variant)
                    }
                )+}
            }
        }
    };
}

pub(crate) use operations;
