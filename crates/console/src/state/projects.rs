//! Putting the rows in order: by project, with most of what has finished folded away.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::rows::{Row, Subject};

/// How many of a project's finished rows are shown while the rest are folded.
const FINISHED_SHOWN: usize = 3;

/// A tree stays together, and stands where its most pressing row would. So does a project.
pub(super) fn arrange(mut trees: Vec<Vec<Row>>) -> Vec<Row> {
    let is_finished = |tree: &[Row]| tree.iter().all(|row| row.is_finished);
    trees.sort_by_cached_key(|tree| {
        let category = tree.iter().map(|row| row.category).min();
        (
            is_finished(tree),
            category,
            tree.first().map(|top| (top.since.map(Reverse), top.haystack.clone())),
        )
    });
    let mut projects = BTreeMap::<_, (usize, Vec<_>)>::new();
    for (place, tree) in trees.into_iter().enumerate() {
        let project = tree.first().and_then(|top| top.project.clone());
        projects.entry(project).or_insert((place, Vec::new())).1.push(tree);
    }
    let has_several = projects.keys().flatten().count() > 1;
    let mut projects = Vec::from_iter(projects);
    projects.sort_by_key(|(_, (first, _))| *first);

    let mut rows = Vec::new();
    for (project, (_, mut trees)) in projects {
        let first_finished = trees.iter().position(|tree| is_finished(tree)).unwrap_or(trees.len());
        // To fold one row would save none.
        let folded = match trees.len() - first_finished > FINISHED_SHOWN + 1 {
            true => trees.split_off(first_finished + FINISHED_SHOWN),
            false => Vec::new(),
        };
        if has_several {
            rows.push(Row::divider(Subject::Project, project.as_deref().unwrap_or("other")));
        }
        rows.extend(trees.into_iter().flatten());
        let project = project.unwrap_or_default();
        if !folded.is_empty() {
            rows.push(Row::divider(
                Subject::Fold(project.clone()),
                &format!("{} more finished", folded.len()),
            ));
        }
        rows.extend(
            folded.into_iter().flatten().map(|row| Row { fold: Some(project.clone()), ..row }),
        );
    }
    rows
}
