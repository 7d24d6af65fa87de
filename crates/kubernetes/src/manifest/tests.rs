use super::*;

fn pod(template: Value, kind: Kind, memory: Option<u64>) -> Result<Value, String> {
    let id = "job@01k5zzzzzzzzzzzzzzzzzzzzzz".parse().unwrap();
    let purpose = Purpose {
        id: &id,
        kind,
        has_news: false,
        memory,
        arch: Some("arm64"),
        wait: Duration::ZERO,
    };
    Template::of(template)?.pod("work:1", purpose).map_err(|why| why.to_string())
}

#[test]
fn a_pod_has_no_token_no_privilege_and_no_restart() {
    let template =
        json!({"spec": {"restartPolicy": "Always", "containers": [{"restartPolicy": "Always"}]}});
    let pod = pod(template, Kind::Worker, None).unwrap();
    let spec = &pod["spec"];
    assert_eq!(
        (&spec["automountServiceAccountToken"], &spec["restartPolicy"]),
        (&json!(false), &json!("Never"))
    );
    assert_eq!(pod["metadata"]["finalizers"], json!([FINALIZER]));
    for container in spec["containers"].as_array().unwrap() {
        assert!(container["securityContext"].is_null() && container["restartPolicy"].is_null());
        let names =
            container["env"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        assert_eq!(Vec::from_iter(names), ["EXEUNT_HOME", UID_VARIABLE]);
    }
}

#[test]
fn a_template_keeps_all_that_we_do_not_need() {
    let work = json!({"name": "mine", "env": [{"name": "A"}], "securityContext": {"runAsUser": 7}, "resources": {"limits": {"cpu": 2}}});
    let spec = json!({
        "containers": [work, {"name": "sidecar", "image": "proxy"}],
        "automountServiceAccountToken": true,
        "nodeSelector": {"kubernetes.io/arch": "amd64"},
        "terminationGracePeriodSeconds": 120,
        "volumes": null,
    });
    let inner = json!({"metadata": {"name": "x", "namespace": "y", "labels": {"team": "red"}}, "spec": spec});
    let made = pod(inner.clone(), Kind::Worker, Some(1 << 20)).unwrap();
    assert_eq!(
        pod(json!({"kind": "PodTemplate", "template": inner}), Kind::Worker, Some(1 << 20))
            .unwrap(),
        made
    );
    for (pointer, expected) in [
        ("/metadata/name", json!("exeunt-01k5zzzzzzzzzzzzzzzzzzzzzz")),
        ("/metadata/labels/team", json!("red")),
        ("/metadata/annotations/kubectl.kubernetes.io~1default-container", json!("mine")),
        ("/spec/automountServiceAccountToken", json!(true)),
        ("/spec/nodeSelector", json!({"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"})),
        ("/spec/containers/0/env/0/name", json!("A")),
        ("/spec/containers/0/args/0", json!("--grace=115s")),
        ("/spec/containers/0/resources/limits", json!({"cpu": 2, "memory": "1048576"})),
        ("/spec/containers/1", json!({"name": "sidecar", "image": "proxy"})),
        ("/spec/containers/2/securityContext/runAsUser", json!(7)),
    ] {
        assert_eq!(made.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert!(made["metadata"]["namespace"].is_null());
}

#[test]
fn a_template_of_another_shape_is_refused_by_name() {
    for (template, words) in [
        (json!({"kind": "Deployment"}), "it is a Deployment"),
        (json!({"spec": []}), "`spec` is no mapping"),
        (json!({"spec": {"containers": {"name": "a"}}}), "`containers` is no list"),
        (json!({"spec": {"containers": ["a"]}}), "a container is no mapping"),
    ] {
        assert!(pod(template, Kind::Tasks, None).unwrap_err().contains(words), "{words}");
    }
}

#[test]
fn only_a_second_document_with_content_is_one_too_many() {
    for one in ["a: 1", "\u{feff}# mine\r\n---\r\na: 1\r\n---\r\n# end\r\n", "a: |\n  ---\n  b"] {
        assert_eq!(count_documents(one), 1, "{one:?}");
    }
    assert_eq!(["# none\n", "a: 1\r\n---\r\nb: 2"].map(count_documents), [0, 2]);
}
