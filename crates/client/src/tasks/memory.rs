//! What one conversation leaves for the next: the model chosen for each agent, and an unsent draft.

use std::collections::BTreeMap;

use exeunt_attach::Plan;
use exeunt_detached::{BoxError, on_thread};
use exeunt_sys::fs::PrivateDir;
use serde::{Deserialize, Serialize};

use crate::{Client, Error, ErrorCode};

const MODELS: &str = "models.toml";
const DRAFT: &str = "draft.txt";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Models {
    format: u32,
    /// By the agent's command line.
    #[serde(default)]
    models: BTreeMap<String, String>,
}

impl Client {
    pub(super) async fn remembered_model(&self, plan: &Plan) -> Result<Option<String>, Error> {
        let agent = agent_of(plan)?;
        self.with_file(MODELS, move |dir| Ok(Models::read(dir)?.models.remove(&agent))).await
    }

    /// Remembers the plan's model, or that it has none, for later [attended plans](Self::attended_plan)
    /// of its agent. A client with no state directory remembers nothing.
    pub async fn remember_model(&self, plan: &Plan) -> Result<(), Error> {
        let (agent, model) = (agent_of(plan)?, plan.options.get(Plan::MODEL).cloned());
        self.with_file(MODELS, move |dir| {
            let mut all = Models::read(dir)?;
            match model {
                Some(model) => all.models.insert(agent, model),
                None => all.models.remove(&agent),
            };
            Ok(dir.write(MODELS, toml::to_string(&all)?.as_bytes())?)
        })
        .await
    }

    /// Takes the text that was [kept](Self::keep_draft), which is empty if none was.
    pub async fn take_draft(&self) -> Result<String, Error> {
        self.with_file(DRAFT, |dir| {
            let Some(draft) = read(dir, DRAFT)? else { return Ok(String::new()) };
            Ok(dir.remove(DRAFT).map(|()| draft)?)
        })
        .await
    }

    /// Keeps a message that was not sent, after any that is kept already.
    pub async fn keep_draft(&self, draft: String) -> Result<(), Error> {
        self.state()?;
        self.with_file(DRAFT, move |dir| {
            let all = Vec::from_iter(read(dir, DRAFT)?.into_iter().chain([draft]));
            Ok(dir.write(DRAFT, all.join("\n\n").as_bytes())?)
        })
        .await
    }

    /// Uses one file, while no other process does.
    async fn with_file<T: Default + Send + 'static>(
        &self,
        name: &str,
        job: impl FnOnce(&PrivateDir) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, Error> {
        let Some(state) = &self.shared.state else { return Ok(T::default()) };
        let dir = state.dir.join("console");
        let named = format!("cannot use {:?}", dir.join(name));
        let locked = move || {
            let dir = PrivateDir::open(dir)?;
            let _lock = dir.lock(".")?;
            job(&dir)
        };
        let done = on_thread("remember", locked).await;
        done.map_err(|why| Error::new(ErrorCode::Storage, format!("{named}: {why}")))
    }
}

impl Models {
    fn read(dir: &PrivateDir) -> Result<Self, BoxError> {
        let Some(text) = read(dir, MODELS)? else {
            return Ok(Self { format: FORMAT, models: BTreeMap::new() });
        };
        match toml::from_str(&text).map_err(|error| error.message().to_owned())? {
            Self { format, .. } if format > FORMAT => {
                Err(format!("its format {format} is newer than this build can read").into())
            }
            models => Ok(models),
        }
    }
}

fn agent_of(plan: &Plan) -> Result<String, Error> {
    shlex::try_join(plan.command.iter().map(String::as_str))
        .map_err(Error::cannot("name the agent"))
}

fn read(dir: &PrivateDir, name: &str) -> Result<Option<String>, BoxError> {
    Ok(dir.read(name)?.map(String::from_utf8).transpose()?)
}
