//! The handle on a machine's tasks.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_detached::Owner;

use crate::off_thread::{OffThread, on_disk};
use crate::store::task::SCRATCH;
use crate::store::{Store, Task};
use crate::watch::Watcher;
use crate::{Background, Error, Executor, Observer, TaskId};

/// The tasks in one state directory, and the executors that this process can run them with.
///
/// It is cheap to clone, and holds no lock. Any number of processes may use one directory at once.
///
/// | To | Use |
/// |---|---|
/// | make a task | [`spawn`](Self::spawn), [`fork`](Self::fork), [`retry`](Self::retry) |
/// | limit how many run at once | [`set_group`](Self::set_group), [`pause_group`](Self::pause_group) |
/// | execute it, or wait for whoever does | [`wait`](Self::wait), [`reply`](Self::reply), [`resume`](Self::resume) |
/// | talk to it | [`send`](Self::send), [`withdraw`](Self::withdraw), [`answer`](Self::answer), [`interrupt`](Self::interrupt), [`cancel`](Self::cancel) |
/// | look at it | [`find`](Self::find), [`status`](Self::status), [`inbox`](Self::inbox), [`turns`](Self::turns), [`journal`](Self::journal), [`audit`](Self::audit), [`children`](Self::children) |
/// | look at all | [`list`](Self::list), [`overview`](Self::overview) |
/// | keep a conversation to yourself | [`try_hold`](Self::try_hold) |
/// | be rid of it | [`remove`](Self::remove) |
#[derive(Clone)]
pub struct Tasks {
    pub(crate) store: Arc<Store>,
    pub(crate) watcher: OffThread<Watcher>,
    pub(crate) executors: Arc<BTreeMap<String, Arc<dyn Executor>>>,
    pub(crate) background: Option<Arc<dyn Background>>,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) caller: Option<TaskId>,
    /// Owns the turns that go on after their wait has timed out.
    pub(crate) overdue: Arc<Owner>,
}

impl Tasks {
    /// Opens the tasks under `home/tasks`, first making that with mode 0700 if need be.
    pub async fn open(home: impl AsRef<Path>) -> Result<Self, Error> {
        let home = home.as_ref().to_owned();
        Ok(Self {
            store: Arc::new(on_disk(move || Store::open(&home)).await?),
            watcher: OffThread::new(Watcher::default()),
            executors: Arc::default(),
            background: None,
            observer: None,
            caller: None,
            overdue: Arc::new(Owner::new("tasks")),
        })
    }

    /// Adds the executor of the tasks whose [plan](crate::Plan) has that name.
    #[must_use]
    pub fn with_executor(mut self, name: impl Into<String>, executor: impl Executor) -> Self {
        Arc::make_mut(&mut self.executors).insert(name.into(), Arc::new(executor));
        self
    }

    /// Says where to run the turns that a wait's timeout, or its death, would otherwise cost.
    #[must_use]
    pub fn with_background(self, background: impl Background) -> Self {
        Self { background: Some(Arc::new(background)), ..self }
    }

    /// Says who hears when this process spawns, starts or finishes a task, or finds that it needs its user.
    #[must_use]
    pub fn with_observer(self, observer: impl Observer) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// The task's [`scratch_dir`](crate::Assignment::scratch_dir), for reading what its executor keeps there.
    pub fn scratch_dir(&self, id: TaskId) -> PathBuf {
        self.store.dir_of(id).join(SCRATCH)
    }

    /// Acts from inside a turn of `caller`. A spawn then makes its child; waiting for it or an
    /// ancestor is refused; and so is a cancel or an interrupt outside its subtree.
    #[must_use]
    pub fn inside(self, caller: TaskId) -> Self {
        Self { caller: Some(caller), ..self }
    }

    pub(crate) fn executor(&self, name: &str) -> Result<Arc<dyn Executor>, Error> {
        self.executors.get(name).cloned().ok_or_else(|| Error::NoExecutor(name.to_owned()))
    }

    pub(crate) async fn on_store<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.store.clone();
        on_disk(move || job(&store)).await
    }

    pub(crate) async fn on_task<T: Send + 'static>(
        &self,
        id: TaskId,
        job: impl FnOnce(&Arc<Task>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.on_store(move |store| store.with_task(id, job)).await
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks")
            .field("home", &self.store.home)
            .field("executors", &self.executors.keys())
            .field("caller", &self.caller)
            .finish_non_exhaustive()
    }
}
