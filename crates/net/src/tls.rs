//! Sets up TLS for the client and the server, from PEM files.

use std::{fmt::Display, path::Path, sync::Arc};

use sessiondb::{Error, Result};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        crypto::{CryptoProvider, ring},
        pki_types::{
            CertificateDer, PrivateKeyDer,
            pem::{self, PemObject},
        },
    },
};

/// The client's side. It trusts the certificates in `ca_file`, or the system's if there is none.
pub(crate) fn connector(ca_file: Option<&Path>) -> Result<TlsConnector> {
    let trusted = match ca_file {
        Some(path) => read_certificates(path).map_err(|error| {
            Error::InvalidInput(format!("cannot read certificates from {ca_file:?}: {error}"))
        })?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted);
    let config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

/// The server's side.
pub(crate) fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let chain = read_certificates(chain_file).map_err(|error| unusable(chain_file, error))?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| unusable(key_file, error))?;
    let config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| unusable(chain_file, error))?;
    Ok(Arc::new(config).into())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    CertificateDer::pem_file_iter(path)?.collect()
}

fn unusable(path: &Path, error: impl Display) -> Error {
    Error::InvalidInput(format!("cannot use {path:?}: {error}"))
}

/// ring has no post-quantum key exchange, but the provider that does takes minutes to build, and
/// `pip install` builds from source.
#[allow(deprecated)]
fn crypto_provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}
