//! Each format keeps a file's name and its source text as text.
#![cfg(test)]

use exeunt_guard::{Format, Guard, Rule};
use serde_json::{Value, json};

/// The report on one statement in a file of this name, with its directory written as `DIR`.
fn render(format: Format, file: &str, statement: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(file), format!("fn f() {{\n/*é*/{statement}\n}}")).unwrap();
    let guard = Guard::new(dir.path()).fix(Rule::DiscardedResult, "100%\r\n\"sure\"");
    guard.check().unwrap().render(format).replace(dir.path().to_str().unwrap(), "/DIR")
}

fn parsed(format: Format, file: &str, statement: &str) -> Value {
    serde_json::from_str(&render(format, file, statement)).unwrap()
}

#[test]
fn json_has_each_part_of_a_finding_and_the_counts() {
    let finding = json!({
        "file": "/DIR/a.rs",
        "line": 2,
        "column": 6,
        "rule": "discarded-result",
        "message": "`a().ok();` throws away a result",
        "fix": "100%\r\n\"sure\"",
    });
    let expected = json!({ "findings": [finding], "files_read": 1, "files_skipped": 0 });
    assert_eq!(parsed(Format::Json, "a.rs", "a().ok();"), expected);
}

#[test]
fn a_sarif_result_points_to_its_rule_and_counts_columns_in_characters() {
    let log = parsed(Format::Sarif, "a b.rs", "a().ok();");
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!(
        (&log["version"], &run["columnKind"]),
        (&json!("2.1.0"), &json!("unicodeCodePoints"))
    );
    let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
    assert_eq!([&rule["id"], &result["ruleId"]], [&json!("discarded-result"); 2]);
    let location = json!({
        "artifactLocation": { "uri": "file:///DIR/a%20b.rs" },
        "region": { "startLine": 2, "startColumn": 6 },
    });
    assert_eq!(result["locations"][0]["physicalLocation"], location);
}

#[test]
fn a_clean_sarif_log_has_an_empty_list_of_results() {
    assert_eq!(parsed(Format::Sarif, "a.rs", "")["runs"][0]["results"], json!([]));
}

#[test]
fn source_text_forms_no_placeholder_or_link_in_sarif() {
    let log = parsed(Format::Sarif, "a.rs", "Job { a }.steps[0](x).ok();");
    let text = log["runs"][0]["results"][0]["message"]["text"].as_str().unwrap();
    assert!(text.starts_with("`Job {{..}}.steps[..] (..).ok();` throws"), "{text}");
}

#[test]
fn an_annotation_is_one_line_whatever_its_file_and_message_hold() {
    let expected = "::error file=/DIR/a%2Cb%3A%3A%25%0A.rs,line=2,col=6,title=discarded-result::\
                    `a::b().ok();` throws away a result%0Afix: 100%25%0D%0A\"sure\"\n\
                    findings: 1, files read: 1";
    assert_eq!(render(Format::Github, "a,b::%\n.rs", "a::b().ok();"), expected);
}

#[test]
fn text_shows_control_characters_as_escapes() {
    let text = render(Format::Text, "a\n\x1b.rs", "\"\x1b\".parse().ok();");
    assert!(text.starts_with("/DIR/a\\n\\u{1b}.rs:2:6: ") && !text.contains('\x1b'), "{text}");
}
