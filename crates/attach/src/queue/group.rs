//! Groups, as their user sets them up.

use serde::{Deserialize, Serialize};

use super::Slots;
use crate::store::{Store, Task};
use crate::{Error, Name, Tasks};

pub(super) const SETTINGS: &str = "group";

/// A limit on how many tasks run at once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Group {
    /// Its name.
    pub name: Name,
    /// How many of its tasks may run at once.
    pub parallel: u32,
    /// Whether it starts no more. Those that run go on.
    pub paused: bool,
}

impl Tasks {
    /// Makes a group, or changes its limit. A lower limit stops no task.
    pub async fn set_group(&self, name: Name, parallel: u32) -> Result<Group, Error> {
        self.change_group(name.clone(), move |earlier| {
            let paused = earlier.is_ok_and(|earlier| earlier.paused);
            Ok(Group { name: name.clone(), parallel, paused })
        })
        .await
    }

    /// Pauses a group, or resumes it.
    pub async fn pause_group(&self, name: Name, paused: bool) -> Result<Group, Error> {
        self.change_group(name, move |earlier| Ok(Group { paused, ..earlier? })).await
    }

    /// One group.
    pub async fn group(&self, name: Name) -> Result<Group, Error> {
        self.on_store(move |store| Slots::of(&store.root, &name).settings()).await
    }

    /// Every group, by name.
    pub async fn groups(&self) -> Result<Vec<Group>, Error> {
        self.on_store(|store| {
            let (all, mut groups) = (Slots::directory(&store.root), Vec::<Group>::new());
            for name in all.names()? {
                groups.extend(all.sub(&name).read(SETTINGS)?);
            }
            groups.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(groups)
        })
        .await
    }

    /// Removes a group that has no unfinished task.
    pub async fn remove_group(&self, name: Name) -> Result<(), Error> {
        self.on_store(move |store| {
            let slots = Slots::of(&store.root, &name);
            // Spawns look for their group in such a transaction too.
            store.transact(|spawns| match unfinished_members(store, &name)? {
                0 if !slots.dir.has(SETTINGS)? => Err(Error::NoGroup(name.clone())),
                0 => spawns.remove(&slots.dir, SETTINGS),
                tasks => Err(Error::GroupInUse { group: name.clone(), tasks }),
            })
        })
        .await
    }

    async fn change_group(
        &self,
        name: Name,
        change: impl Fn(Result<Group, Error>) -> Result<Group, Error> + Send + 'static,
    ) -> Result<Group, Error> {
        self.on_store(move |store| {
            let slots = Slots::of(&store.root, &name);
            change(slots.settings())?;
            slots.create(&store.root)?;
            let group = slots.transact(|transaction| {
                let group = change(slots.settings())?;
                transaction.write(&slots.dir, SETTINGS, &group).map(|()| group)
            })?;
            slots.wake_next().map(|_| group)
        })
        .await
    }
}

fn unfinished_members(store: &Store, group: &Name) -> Result<usize, Error> {
    let is_member =
        |task: &Task| Ok(task.spec.schedule.group.as_ref() == Some(group) && !task.is_finished()?);
    let mut members = 0;
    for id in store.all.ids()? {
        match store.with_task(id, |task| is_member(task)) {
            Ok(is_member) => members += usize::from(is_member),
            Err(error) if matches!(error, Error::NotFound(_)) || error.is_unreadable() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(members)
}
