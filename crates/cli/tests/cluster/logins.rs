//! A node logs in to a NATS server that wants a credentials file and a client certificate.

use std::{
    fs,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use nkeys::KeyPair;
use serde_json::{Value, json};
use sessiondb_net::Connect;

use crate::{
    key, lock_machine,
    rig::{Process, ROOT, TOKEN, eventually, free_ports, write_certificate},
};

fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let head = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let body = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let signed = [head, body].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

struct NatsFiles {
    configuration: Value,
    /// The credentials file of the server's one user.
    credentials: String,
}

fn nats_files(port: u16) -> NatsFiles {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [system, account] = [(); 2].map(|()| KeyPair::new_account());
    let limits = json!({
        "conn": -1, "subs": -1, "data": -1, "payload": -1,
        "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1,
    });
    let configuration = json!({
        "listen": format!("127.0.0.1:{port}"),
        "jetstream": {"store_dir": "nats"},
        "tls": {"cert_file": "cert.pem", "key_file": "key.pem", "ca_file": "cert.pem", "verify": true},
        "operator": jwt(&operator, &operator, json!({"type": "operator", "version": 2})),
        "system_account": system.public_key(),
        "resolver": "MEMORY",
        "resolver_preload": {
            system.public_key(): jwt(&operator, &system, json!({"type": "account", "version": 2})),
            account.public_key(): jwt(&operator, &account, json!({"type": "account", "version": 2, "limits": limits})),
        },
    });
    let claims = json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1});
    let blocks =
        [("NATS USER JWT", jwt(&account, &user, claims)), ("USER NKEY SEED", user.seed().unwrap())];
    let credentials = blocks
        .map(|(name, text)| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n"))
        .concat();
    NatsFiles { configuration, credentials }
}

#[test]
fn a_node_gets_in_with_its_credentials_and_certificate_and_not_without_either() {
    let _machine = lock_machine();
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let [nats_port, node_port] = free_ports();
    let NatsFiles { configuration, credentials } = nats_files(nats_port);
    fs::write(dir.join("nats.conf"), format!("{configuration:#}")).unwrap();
    fs::write(dir.join("user.creds"), credentials).unwrap();
    write_certificate(dir);
    let process = |program: &str, arguments: &str| {
        let mut command = Command::new(program);
        command
            .current_dir(dir)
            .args(arguments.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut process = Process { command, child: None };
        process.start();
        process
    };
    let _nats = process(&format!("{ROOT}/target/tools/nats-server"), "--config nats.conf");
    eventually("NATS listens", || std::net::TcpStream::connect(("127.0.0.1", nats_port)).is_ok());

    let node = |login: &str| {
        let own = format!("serve node --token {TOKEN} --listen 127.0.0.1:{node_port}");
        let nats = format!("--nats tls://127.0.0.1:{nats_port} --nats-ca cert.pem --replicas 1");
        process(env!("CARGO_BIN_EXE_sessiondb"), &format!("{own} {nats} {login}"))
    };
    let login_halves = ["--nats-creds user.creds", "--nats-cert cert.pem --nats-key key.pem"];
    for mut refused in login_halves.into_iter().map(node) {
        let child = refused.child.as_mut().unwrap();
        eventually("the node fails", || {
            child.try_wait().unwrap().is_some_and(|status| !status.success())
        });
    }
    let _node = node(&login_halves.join(" "));
    let client = Connect::new().token(TOKEN).open(format!("http://127.0.0.1:{node_port}")).unwrap();
    eventually("the node takes a write", || client.create(&key("s")).wait().is_ok());
}
