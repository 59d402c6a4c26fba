//! Finds the tokens that a server accepts.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, anyhow};
use sessiondb::{disk::OsDisk, transport::Ownership};
use sessiondb_net::server::Token;

use crate::input::text;

const TOKEN_NAME: &str = "token.sdb";

/// Reads the file that `--tokens-file` names.
pub fn read_list(path: &Path) -> Result<Vec<Token>> {
    let json = text::read_all(path).with_context(|| format!("{path:?}"))?;
    serde_json::from_str(&json).map_err(|error| {
        // The parser's own message could quote a token, so only its line is given.
        let line = error.line();
        anyhow!(r#"{path:?}, line {line}: it must be a list of {{"token", "app", "read_only"}}"#)
    })
}

/// The token that is kept in the store's directory. The first call generates it.
pub fn read_or_create(dir: &Path) -> Result<Token> {
    let path = dir.join(TOKEN_NAME);
    if !path.exists() {
        // A temporary file is private to its owner.
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        OsDisk::new(dir)?.give_to_owner(file.as_file())?;
        writeln!(file, "{}", Token::generate().secret)?;
        file.as_file().sync_all()?;
        // This fails if another server of the directory was first. Its token is then the one to use.
        drop(file.persist_noclobber(&path));
        fs::File::open(dir)?.sync_all()?;
    }
    tracing::info!(?path, "the token is in this file");
    Ok(Token::new(&fs::read_to_string(&path).with_context(|| format!("{path:?}"))?))
}
