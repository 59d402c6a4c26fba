//! Conversations shaped as ADK writes them.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::json;
use sessiondb::{Event, adk};

/// What the fields around an event's text take, on average.
const FRAME_BYTES: usize = 400;

/// Made-up words, so that the text compresses as prose does and not as a repeated phrase does.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(1);
    let mut letter = |letters: &str| rng.choice(letters.chars().collect::<Vec<_>>()).unwrap_or('a');
    let word = |rank: u32| match rank % 50 {
        49 => (0..2).map(|_| letter("北京上海天气会议报告明今日月")).collect(),
        _ => (0..2 + (rank + 1).ilog2() / 2)
            .map(|at| letter(["tnshrdlcmwfgypb", "eeaaoiu"][at as usize % 2]))
            .collect(),
    };
    (0..20_000).map(word).collect()
});

/// About `size_bytes` of text whose word frequencies follow Zipf's law.
pub fn prose(rng: &mut Rng, size_bytes: usize) -> String {
    let mut text = String::with_capacity(size_bytes + 16);
    while text.len() < size_bytes {
        text += &WORDS[(WORDS.len() as f64).powf(rng.f64()) as usize - 1];
        text += if rng.u8(..12) == 0 { ". " } else { " " };
    }
    text
}

/// Turns of a question, a tool call, its result with a state delta, and an answer.
///
/// As ADK's JSON the events have `event_bytes` on average, or the 400 or so of their fields.
pub fn conversation(seed: u64, event_count: usize, event_bytes: usize) -> Vec<Event> {
    let rng = &mut Rng::with_seed(seed);
    let uuid = |rng: &mut Rng| {
        let hex = format!("{:032x}", rng.u128(..));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    };
    let (mut invocation, mut call) = (String::new(), String::new());
    let text_bytes = event_bytes.saturating_sub(FRAME_BYTES);
    let event = |index: usize| {
        if index.is_multiple_of(4) {
            (invocation, call) = (format!("e-{}", uuid(rng)), format!("adk-{}", uuid(rng)));
        }
        let share = [0.4, 0.1, 1.7, 1.8][index % 4] * (0.5 + rng.f64());
        let text = prose(rng, (text_bytes as f64 * share) as usize);
        let (role, part) = match index % 4 {
            0 => ("user", json!({"text": text})),
            1 => (
                "model",
                json!({"function_call": {"id": call, "name": "look_up", "args": {"query": text}}}),
            ),
            2 => (
                "user",
                json!({"function_response": {"id": call, "name": "look_up", "response": {"rows": [text]}}}),
            ),
            _ => ("model", json!({"text": text})),
        };
        let delta = match index % 4 {
            2 => {
                json!({"query_count": index / 4, "last_query": prose(rng, 24), "user:turns": index / 4})
            }
            _ => json!({}),
        };
        let mut event = json!({
            "id": uuid(rng),
            "invocation_id": invocation,
            "author": if index.is_multiple_of(4) { "user" } else { "agent" },
            "content": {"parts": [part], "role": role},
            "actions": {"state_delta": delta, "artifact_delta": {}, "requested_auth_configs": {}, "requested_tool_confirmations": {}},
            "timestamp": 1.8e9 + index as f64 + rng.f64(),
        });
        if role == "model" {
            event["usage_metadata"] = json!({"prompt_token_count": rng.u32(..4000)});
        }
        adk::parse_event(&event.to_string()).expect("the event is valid")
    };
    (0..event_count).map(event).collect()
}
