//! Doing failed work again, as new tasks.

use std::collections::{BTreeMap, BTreeSet};

use crate::store::Task;
use crate::{Ending, Error, MessageId, Spawn, Status, TaskId, Tasks, Wait};

impl Tasks {
    /// Spawns a copy of a task that failed or was cancelled, and of each task that did not run because
    /// of that, in the [background](Spawn::in_background) if there is one. Returns the copies, each after
    /// those that it needs.
    ///
    /// A copy has its task's name, plan, schedule and messages. Asking twice makes no more copies.
    pub async fn retry(&self, id: TaskId) -> Result<Vec<TaskId>, Error> {
        let outcome = self.status(id).await?.outcome.ok_or(Error::Unfinished(id))?;
        if outcome.ending == Ending::Succeeded {
            return Err(Error::Succeeded(id));
        }
        let tasks = self.list().await?.tasks;
        let copied = tasks.iter().filter_map(|task| Some((task.retry_of?, task.id)));
        let mut copies = BTreeMap::from_iter(copied);
        if let Some(need) = outcome.unmet_need.filter(|need| !copies.contains_key(need)) {
            return Err(Error::UnmetNeed { task: id, need });
        }

        // A task is spawned after those that it needs, so one pass finds all.
        let (mut again, mut spawned) = (BTreeSet::new(), Vec::new());
        for task in &tasks {
            let is_dependent = task.schedule.needs.iter().any(|need| again.contains(need));
            if task.id == id || is_dependent && self.is_held_up(task).await? {
                again.insert(task.id);
                let copy = self.copy(task, &copies).await?;
                spawned.push(*copies.entry(task.id).or_insert(copy));
            }
        }
        Ok(spawned)
    }

    /// Whether the task fails for want of a need. If it has yet to find that out, it is settled here.
    async fn is_held_up(&self, task: &Status) -> Result<bool, Error> {
        let outcome = match &task.outcome {
            Some(outcome) => Some(outcome.clone()),
            None => self.wait(task.id, Wait::new()).await?.done(),
        };
        Ok(outcome.is_some_and(|outcome| outcome.unmet_need.is_some()))
    }

    async fn copy(
        &self,
        task: &Status,
        copies: &BTreeMap<TaskId, TaskId>,
    ) -> Result<TaskId, Error> {
        let id = task.id;
        let (mut spawn, messages) =
            self.on_task(id, |task| Ok((Spawn::like(task), task.messages()?))).await?;
        for need in &mut spawn.schedule.needs {
            // Damaged records could name each other as their copies.
            let newest = std::iter::successors(Some(*need), |need| copies.get(need).copied());
            *need = newest.take(copies.len() + 1).last().unwrap_or(*need);
        }
        spawn.in_background = self.background.is_some();
        match copies.get(&id) {
            Some(&copy) if spawn.in_background => self.resume(copy).await.map(|_| copy),
            Some(&copy) => Ok(copy),
            None => self.spawn(Spawn { messages, ..spawn.key(format!("retry {id}")) }).await,
        }
    }
}

impl Task {
    /// The text of each message that was sent to it and not withdrawn.
    fn messages(&self) -> Result<Vec<String>, Error> {
        let withdrawn = self.withdrawn()?;
        let sent = (1..=self.sent()?).map(MessageId).filter(|it| !withdrawn.contains(it));
        sent.map(|message| self.dir.require(&Self::message_name(message))).collect()
    }
}
