//! What one conversation leaves for the next: the model chosen for each agent, and an unsent draft.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use exeunt_attach::Plan;
use exeunt_detached::{BoxError, on_thread};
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
        self.with_file(MODELS, move |file| Ok(Models::read(file)?.models.remove(&agent))).await
    }

    /// Remembers the plan's model, or that it has none, for later [attended plans](Self::attended_plan)
    /// of its agent. A client with no state directory remembers nothing.
    pub async fn remember_model(&self, plan: &Plan) -> Result<(), Error> {
        let (agent, model) = (agent_of(plan)?, plan.options.get(Plan::MODEL).cloned());
        self.with_file(MODELS, move |file| {
            let mut all = Models::read(file)?;
            match model {
                Some(model) => all.models.insert(agent, model),
                None => all.models.remove(&agent),
            };
            replace(file, &toml::to_string(&all)?)
        })
        .await
    }

    /// Takes the text that was [kept](Self::keep_draft), which is empty if none was.
    pub async fn take_draft(&self) -> Result<String, Error> {
        self.with_file(DRAFT, |file| {
            let Some(draft) = read(file)? else { return Ok(String::new()) };
            Ok(fs::remove_file(file).map(|()| draft)?)
        })
        .await
    }

    /// Keeps a message that was not sent, after any that is kept already.
    pub async fn keep_draft(&self, draft: String) -> Result<(), Error> {
        self.state()?;
        self.with_file(DRAFT, move |file| {
            replace(file, &Vec::from_iter(read(file)?.into_iter().chain([draft])).join("\n\n"))
        })
        .await
    }

    /// Uses one file, while no other process does.
    async fn with_file<T: Default + Send + 'static>(
        &self,
        name: &str,
        job: impl FnOnce(&Path) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, Error> {
        let Some(state) = &self.shared.state else { return Ok(T::default()) };
        let dir = state.dir.join("console");
        let file = dir.join(name);
        let named = format!("cannot use {file:?}");
        let locked = move || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            let lock = File::open(&dir)?;
            lock.lock()?;
            let done = job(&file);
            // A child that is being forked shares the lock, so closing might not release it.
            lock.unlock()?;
            done
        };
        let done = on_thread("remember", locked).await;
        done.map_err(|why| Error::new(ErrorCode::Storage, format!("{named}: {why}")))
    }
}

impl Models {
    fn read(file: &Path) -> Result<Self, BoxError> {
        let Some(text) = read(file)? else {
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

fn read(file: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some),
    }
}

fn replace(file: &Path, text: &str) -> Result<(), BoxError> {
    let dir = file.parent().unwrap_or(file);
    let mut next = tempfile::NamedTempFile::new_in(dir)?;
    next.write_all(text.as_bytes())?;
    next.as_file().sync_all()?;
    next.persist(file)?;
    Ok(File::open(dir)?.sync_all()?)
}
