//! The certificates that PostgreSQL's manual has its readers make, and those that psql refuses.

use std::fs;

use super::libpq::Site;

const URL: &str =
    "postgres://exeunt@db.example:$PORT/postgres?hostaddr=127.0.0.1&sslmode=verify-full";

/// `self NAME CN [OPTION…]` makes a self-signed certificate, and `issue NAME CN ISSUER [OPTION…]` one
/// that has no extension unless an option gives it.
const OPENSSL: &str = r#"
    set -e; printf 'basicConstraints=critical,CA:TRUE\n' > ca.ext
    KEY='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    self() { openssl req -new -x509 -days 365 $KEY -text -out $1.crt -keyout $1.key -subj "/CN=$2" "${@:3}"; }
    issue() {
        openssl req -new $KEY -text -out $1.csr -keyout $1.key -subj "/CN=$2"
        openssl x509 -req -in $1.csr -text -days 365 -CA $3.crt -CAkey $3.key -CAcreateserial -out $1.crt "${@:4}"
    }
"#;

/// A server with the `server.crt` and `server.key` that the script makes, and any `root.crt`.
fn serving(method: &str, script: &str) -> Option<Site> {
    let mut site = Site::new(&format!("hostssl all all 127.0.0.1/32 {method}"))?;
    site.bash(&format!("{OPENSSL}\n{script}")).passes();
    let mut settings = vec!["ssl=on"];
    for name in ["server.crt", "server.key"] {
        site.server.install(name, &fs::read(site.home.dir().join(name)).unwrap());
    }
    if method == "cert" {
        site.server.install("root.crt", &fs::read(site.home.dir().join("root.crt")).unwrap());
        settings.push("ssl_ca_file=root.crt");
    }
    site.start(&settings);
    Some(site)
}

#[test]
fn the_manuals_self_signed_certificate_is_accepted_for_its_own_name_only() {
    let script = r#"openssl req -new -x509 -days 365 -nodes -text -out server.crt -keyout server.key -subj "/CN=db.example"
        self other db.example"#;
    let Some(site) = serving("trust", script) else { return };
    for more in ["", "&sslmode=require", "&ssl_max_protocol_version=TLSv1.2"] {
        site.both_accept("", &format!("{URL}&sslrootcert=server.crt{more}"));
    }
    site.both_accept("PGSSLROOTCERT=server.crt", URL);
    site.both_refuse("", &format!("{URL}&sslrootcert=other.crt")).says("invalid peer certificate");
    site.both_refuse("", URL).says("sslrootcert=FILE");
    site.both_refuse("", &format!("{URL}&sslrootcert=server.crt&host=other.example"))
        .says("not valid for name");
    site.both_accept("mkdir -p .postgresql; cp server.crt .postgresql/root.crt;", URL);
}

#[test]
fn the_manuals_chain_is_accepted_under_its_root_only() {
    let script = "self root root; self other root
        issue intermediate intermediate root -extfile ca.ext
        issue server '*.example' intermediate; cat intermediate.crt >> server.crt";
    let Some(site) = serving("trust", script) else { return };
    for more in ["", "&ssl_max_protocol_version=TLSv1.2"] {
        site.both_accept("", &format!("{URL}&sslrootcert=root.crt{more}"));
    }
    site.both_refuse("", &format!("{URL}&sslrootcert=other.crt")).says("invalid peer certificate");
    site.both_refuse("", &format!("{URL}&sslrootcert=root.crt&host=a.db.example"))
        .says("not valid for name");
}

#[test]
fn a_certificate_that_psql_refuses_is_refused() {
    for script in [
        // It has expired.
        "self root root; issue server db.example root -days 0; sleep 1",
        // Its issuer is no CA.
        "self root root; issue leaf leaf root; issue server db.example leaf; cat leaf.crt >> server.crt",
        // Its alternative name takes the place of its Common Name.
        "self server db.example -addext subjectAltName=DNS:other.example; cp server.crt root.crt",
        // Its root may not vouch for that name.
        "self root root -addext 'nameConstraints=permitted;DNS:other.example'; issue server db.example root",
        // It is a client's.
        "self root root; echo extendedKeyUsage=clientAuth > ext; issue server db.example root -extfile ext",
    ] {
        let Some(site) = serving("trust", script) else { return };
        site.both_refuse("", &format!("{URL}&sslrootcert=root.crt"))
            .says("invalid peer certificate");
    }
}

#[test]
fn a_revoked_certificate_is_refused() {
    let script = r#"self root root; echo subjectAltName=DNS:db.example > ext; issue server db.example root -extfile ext
        printf '[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=9\ncrlnumber=number\n' > ca.cnf
        touch index; echo 01 > number; ca() { openssl ca -config ca.cnf -cert root.crt -keyfile root.key "$@"; }
        ca -gencrl -out empty.crl; ca -revoke server.crt; ca -gencrl -out revoked.crl"#;
    let Some(site) = serving("trust", script) else { return };
    site.both_accept("", &format!("{URL}&sslrootcert=root.crt&sslcrl=empty.crl"));
    site.both_refuse("", &format!("{URL}&sslrootcert=root.crt&sslcrl=revoked.crl")).says("evoked");
}

#[test]
fn a_client_logs_in_with_a_certificate() {
    let script = "self root root; issue server db.example root; issue client exeunt root";
    let Some(site) = serving("cert", script) else { return };
    let url = format!("{URL}&sslrootcert=root.crt");
    site.both_refuse("", &url).says("certificate");
    let own = format!("{url}&sslcert=client.crt&sslkey=client.key");
    site.both_accept("", &own);
    site.both_refuse("chmod 644 client.key;", &own).says("chmod 600");
}
