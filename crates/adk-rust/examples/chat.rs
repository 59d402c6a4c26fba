//! A conversation that goes on from run to run, on a scripted model.

use std::sync::Arc;

use adk_agent::LlmAgentBuilder;
use adk_core::{Content, Llm, LlmRequest, LlmResponse, LlmResponseStream, Result};
use adk_runner::Runner;
use adk_session::{CreateRequest, GetRequest, SessionService};
use futures_util::{TryStreamExt, stream};

/// Says how many messages it was shown.
struct Scripted;

#[async_trait::async_trait]
impl Llm for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn generate_content(&self, request: LlmRequest, _: bool) -> Result<LlmResponseStream> {
        let text = format!("I was shown {} messages.", request.contents.len());
        Ok(Box::pin(stream::iter([Ok(LlmResponse::new(Content::new("model").with_text(text)))])))
    }
}

/// Takes one turn, and returns the answer.
pub async fn talk(dir: &std::path::Path) -> Result<String> {
    let sessions = Arc::new(sessiondb_adk::Service::open(dir)?);
    let [app_name, user_id, session_id] = ["chat", "mei", "trip"].map(String::from);
    let get = GetRequest { app_name, user_id, session_id, num_recent_events: None, after: None };
    if sessions.get(get.clone()).await.is_err_and(|error| error.is_not_found()) {
        let GetRequest { app_name, user_id, session_id, .. } = get;
        sessions
            .create(CreateRequest {
                app_name,
                user_id,
                session_id: Some(session_id),
                state: [].into(),
            })
            .await?;
    }
    let agent = Arc::new(LlmAgentBuilder::new("counter").model(Arc::new(Scripted)).build()?);
    let runner =
        Runner::builder().app_name("chat").agent(agent).session_service(sessions).build()?;
    let events: Vec<_> = runner
        .run_str("mei", "trip", Content::new("user").with_text("Hello"))
        .await?
        .try_collect()
        .await?;
    let parts =
        events.iter().filter_map(|event| event.content()).flat_map(|content| &content.parts);
    Ok(parts.filter_map(|part| part.text()).collect())
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{}", talk("sessions".as_ref()).await?);
    Ok(())
}
