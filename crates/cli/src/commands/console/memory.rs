//! What one console leaves for the next: the model chosen for each agent, and an unsent draft.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use exeunt_attach::Plan;
use exeunt_detached::{BoxError, on_thread};
use serde::{Deserialize, Serialize};

const MODELS: &str = "models.toml";
const DRAFT: &str = "draft.txt";
const FORMAT: u32 = 1;

pub(super) struct Memory(PathBuf);

#[derive(Serialize, Deserialize)]
struct Models {
    format: u32,
    /// By the agent's command line.
    #[serde(default)]
    models: BTreeMap<String, String>,
}

impl Memory {
    pub(super) fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub(super) async fn model(&self, plan: &Plan) -> Result<Option<String>, BoxError> {
        let agent = agent_of(plan)?;
        self.on(MODELS, move |file| Ok(Models::read(file)?.models.remove(&agent))).await
    }

    pub(super) async fn save_model(&self, plan: &Plan) -> Result<(), BoxError> {
        let (agent, model) = (agent_of(plan)?, plan.options.get(Plan::MODEL).cloned());
        self.on(MODELS, move |file| {
            let mut all = Models::read(file)?;
            match model {
                Some(model) => all.models.insert(agent, model),
                None => all.models.remove(&agent),
            };
            replace(file, &toml::to_string(&all)?)
        })
        .await
    }

    pub(super) async fn take_draft(&self) -> Result<String, BoxError> {
        self.on(DRAFT, |file| {
            let Some(draft) = read(file)? else { return Ok(String::new()) };
            Ok(fs::remove_file(file).map(|()| draft)?)
        })
        .await
    }

    /// Another console's draft may be there, and stays.
    pub(super) async fn keep_draft(&self, draft: &str) -> Result<(), BoxError> {
        let draft = draft.to_owned();
        self.on(DRAFT, move |file| {
            replace(file, &Vec::from_iter(read(file)?.into_iter().chain([draft])).join("\n\n"))
        })
        .await
    }

    /// Uses one file, while no other console does.
    async fn on<T: Send + 'static>(
        &self,
        name: &str,
        job: impl FnOnce(&Path) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        let (dir, file) = (self.0.clone(), self.0.join(name));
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
        Ok(on_thread("remember", locked).await.map_err(|why| format!("{named}: {why}"))?)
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

fn agent_of(plan: &Plan) -> Result<String, BoxError> {
    Ok(shlex::try_join(plan.command.iter().map(String::as_str))?)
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
