//! The names that some frameworks' files do not have.

use clap::Args;

use crate::threads::UserKeyArg;

#[derive(Args)]
pub struct Names {
    /// The app for LangGraph's threads and the Agents SDK's sessions [default: langgraph, openai-agents]
    #[arg(long)]
    pub app: Option<String>,

    /// The user for the Agents SDK's sessions [default: none]
    #[arg(long)]
    pub user: Option<String>,

    #[command(flatten)]
    pub thread_owner: UserKeyArg,
}
