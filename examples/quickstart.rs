//! Stores a conversation. Run it again, and it recovers the conversation and goes on with it.

use sessiondb::{Event, SessionKey, State, Store};

#[tokio::main]
async fn main() -> sessiondb::Result<()> {
    let store = Store::open(std::env::args().nth(1).unwrap_or("quickstart-data".into()))?;
    let key = SessionKey::new("weather", "mei", "trip");
    let session = match store.get(&key).await? {
        Some(session) => session,
        None => store.create(&key).state(State::new().with("user:units", "°C")).await?,
    };
    println!("Recovered {} events.", session.events.len());

    let turns: usize = session.state.get("turns").map_or(Ok(0), |turns| turns.to())?;
    let city = ["Leeds", "北京", "Reykjavík"][turns % 3];
    let question = Event::user(&format!("How is the weather in {city}?"));
    let answer = Event::model("forecaster", &format!("It is cloudy in {city}."))
        .with_state("last_city", city)
        .with_state("turns", turns + 1);
    // Both events and their state are on the disk when this returns, unless another writer came first.
    store.append_all(&key, [question, answer]).if_version(session.version).await?;

    let session = store.get(&key).await?.expect("nobody has deleted it");
    for event in &session.events {
        println!(
            "{:>10}: {}",
            event.author().unwrap_or_default(),
            event.text().unwrap_or_default()
        );
    }
    println!("State: {}", session.state.to_json());
    store.close().await
}
