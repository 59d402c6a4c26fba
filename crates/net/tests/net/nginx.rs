//! Clients behind a real nginx.

use std::{
    fs,
    os::unix::net::UnixStream,
    process::{Child, Command},
    time::Duration,
};

use sessiondb::{Options, disk::MemoryDisk};
use sessiondb_net::Connect;
use sessiondb_sim::{Comparison, Dice};

use crate::{Running, TOKEN, suite};

const NGINX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools/nginx/sbin/nginx");
/// What `docs/server.md` adds to pass links on.
const PASS_LINKS: &str = "proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; \
    proxy_set_header Connection upgrade;";

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Runs the suite through an nginx that provides the TLS. Returns how many requests it saw.
fn requests_for_the_suite(settings: &str) -> usize {
    let comparison = Comparison::new(Dice::seeded(4));
    let clock = comparison.clock.clone();
    let options = Options::new().replica().clock(move || clock.now());
    let server = Running::plain(&options.open_on(MemoryDisk::default()).unwrap());
    let upstream = server.address;
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary_files: String = kinds.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let ready = path("ready");
    let configuration = format!(
        "user root; daemon off; master_process off; pid pid; error_log stderr; events {{}}
        http {{ access_log requests; {temporary_files}
            server {{ listen {address} ssl; ssl_certificate cert; ssl_certificate_key key;
                location / {{ proxy_pass http://{upstream}; {settings} }} }}
            server {{ listen unix:{}; }} }}",
        ready.display()
    );
    fs::write(path("cert"), made.cert.pem()).unwrap();
    fs::write(path("key"), made.signing_key.serialize_pem()).unwrap();
    fs::write(path("nginx.conf"), configuration).unwrap();
    let mut command = Command::new(NGINX);
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path());
    let mut nginx = Nginx(command.spawn().expect("`./test` installs nginx"));
    while UnixStream::connect(&ready).is_err() {
        assert_eq!(nginx.0.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }

    let connect = Connect::new().token(TOKEN).ca_file(path("cert"));
    suite::behaves(&connect.open(format!("https://{address}")).unwrap(), comparison);
    fs::read_to_string(path("requests")).unwrap().lines().count()
}

#[test]
fn everything_works_through_nginx_with_its_defaults() {
    assert!(requests_for_the_suite("") > 300);
}

#[test]
fn calls_share_a_link_through_nginx_if_it_passes_one_on() {
    assert!(requests_for_the_suite(PASS_LINKS) < 100);
}
