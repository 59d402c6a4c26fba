//! What a query finds, and how its hits look.

use serde_json::json;
use sessiondb::{Error, Event, SessionKey, Store, Timestamp, adk, disk::MemoryDisk};

use crate::{add, key, open, say, snippets};

fn store_with(texts: &[&str]) -> Store {
    let store = open(&MemoryDisk::default());
    texts.iter().for_each(|text| say(&store, "s", text));
    store
}

#[track_caller]
fn assert_finds(cases: &[(&str, &str)]) {
    let texts = Vec::from_iter(cases.iter().map(|(_, marked)| marked.replace(['«', '»'], "")));
    let store = store_with(&Vec::from_iter(texts.iter().map(String::as_str)));
    for (query, marked) in cases {
        assert_eq!(snippets(store.search(query)), [*marked], "{query}");
    }
}

#[test]
fn case_accents_and_spellings_of_one_letter_do_not_matter() {
    assert_finds(&[
        ("zurich", "Off to «ZÜRICH»!"),
        ("CAFÉ", "A «cafe\u{301}» nearby"),
        ("strasse", "Die «Straße»"),
        ("lodz", "«Łódź», Poland"),
        ("istanbul", "«İSTANBUL»"),
        ("ΟΔΌΣ", "η «οδος»"),
        ("привет", "«ПРИВЕТ», мир"),
        ("viet", "Tiếng «Việt»"),
        ("abc123", "«ＡＢＣ１２３»"),
        ("office", "the «oﬃce»"),
        ("hyphen", "a «hy\u{ad}phen»"),
        ("world", "héllo\u{200b}«world»"),
        ("olé", "«olé»\u{200b}amigo"),
        ("مرحبا", "«مَرْحَبًا»"),
        ("👍", "Good«👍🏽»"),
    ]);
}

#[test]
fn scripts_without_spaces_are_found_by_any_run_of_letters() {
    assert_finds(&[
        ("天气", "明天北京的«天气»怎么样？"),
        ("猫", "我有一只«猫»。"),
        ("上海，机票", "«机票»订到«上海»"),
        ("iphone手机", "新的«iPhone手机»壳"),
        ("東京タワー", "昨日«東京タワー»に行きました"),
        ("ガイド", "«ｶﾞｲﾄﾞ»ブック"),
        ("ください", "見て«くた\u{3099}さい»"),
        ("อากาศ", "วันนี้«อากาศ»ดีมาก"),
        ("กินข้าว", "«กิน\u{200b}ข้าว»แล้ว"),
        ("서울", "«서울»에서 만나요"),
    ]);
    let store = store_with(&["北方的京剧", "ปู่", "かき"]);
    for other in ["北京", "ป่า", "ปู", "がき"] {
        assert_eq!(snippets(store.search(other)), [""; 0], "{other}");
    }
    assert_eq!(snippets(store_with(&["काम", "कम"]).search("कम")), ["«कम»"]);
}

#[test]
fn a_hit_has_every_word_and_each_phrase_in_its_order() {
    let store = store_with(&["late delivery again", "the delivery was late", "late again"]);
    assert_eq!(snippets(store.search("delivery late")).len(), 2);
    assert_eq!(snippets(store.search(r#""Late delivery""#)), ["«late delivery» again"]);
    assert_eq!(snippets(store.search("“was late” delivery")), ["the «delivery» «was late»"]);
    assert_eq!(snippets(store.search(r#"delivery "was again"#)), [""; 0]);
    let store = store_with(&["Write to mei@example.com.", "example.com has mei"]);
    assert_eq!(snippets(store.search("mei@example.com")), ["Write to «mei@example.com»."]);
}

#[test]
fn any_text_is_a_query() {
    let store = store_with(&["cats AND dogs OR NOT (near) text:x"]);
    for query in
        ["AND", "NOT dogs", "(near", "text:x", "-cats", "cats*", "\"cats", "cats\0", "dogs^ ~cats"]
    {
        assert_eq!(snippets(store.search(query)).len(), 1, "{query}");
    }
    let long = Vec::from_iter((0..20_000).map(|number| format!("w{number}"))).join(" ");
    for query in [
        "\"",
        "\"\"",
        "*",
        "\\",
        "\u{301}",
        "[a TO b]",
        &"x".repeat(100_000),
        &long,
        &format!("\"{long}\""),
    ] {
        assert_eq!(snippets(store.search(query)), [""; 0]);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let letters = Vec::from_iter(
        "a Z\"é\u{301}北ก\u{e34}ｶﾞ\u{1100}\u{1161}👍\u{200d}\u{2029}-½ﷺ\u{345}".chars(),
    );
    for _ in 0..100 {
        let text: String = (0..rng.usize(1..12)).map(|_| *rng.choice(&letters).unwrap()).collect();
        let text = format!("x {text}");
        say(&store, "random", &text);
        let hits = store.search(&text).limit(200).wait().unwrap().hits;
        assert!(hits.iter().any(|hit| hit.event.text().unwrap() == text), "{text:?}");
    }
}

#[test]
fn tool_calls_and_results_are_found_and_thoughts_are_not() {
    let store = open(&MemoryDisk::default());
    for part in [
        json!({"function_call": {"name": "get_weather", "args": {"city": "Leeds"}}}),
        json!({"function_response": {"name": "get_weather", "response": {"report": "Rain\nin \"Leeds\"", "mm": 12}}}),
        json!({"text": "Leeds is private", "thought": true}),
    ] {
        let event = json!({"author": "forecaster", "content": {"parts": [part]}});
        add(&store, &key("s"), adk::parse_event(&event.to_string()).unwrap());
    }
    say(&store, "s", "Leeds please");
    assert_eq!(snippets(store.search("leeds")).len(), 3);
    assert_eq!(snippets(store.search("leeds").tool("get_weather")).len(), 2);
    assert_eq!(snippets(store.search("leeds").author("user")), ["«Leeds» please"]);
    assert_eq!(snippets(store.search("get_weather city")), ["«get_weather» {«city»: Leeds}"]);
    assert_eq!(snippets(store.search(r#""rain in leeds" 12"#)).len(), 1);
    assert_eq!(snippets(store.search(r#""weather city""#)), [""; 0]);
}

#[test]
fn a_result_is_found_through_escapes_of_its_own() {
    for (text, query) in [
        (r#"{"city": "Z\u00fcrich", "note": "one\ntwo"}"#, "zurich two"),
        (r#"[{"text": "{\"city\": \"\\u5317\\u4eac\"}"}]"#, "北京"),
        (r"{'note': 'one\ntwo', 'path': 'C:\\new'}", "two new"),
        (r"C:\new", "new"),
    ] {
        let part = json!({"function_response": {"name": "look", "response": {"result": text}}});
        let event = json!({"author": "clerk", "content": {"parts": [part]}});
        let store = open(&MemoryDisk::default());
        add(&store, &key("s"), adk::parse_event(&event.to_string()).unwrap());
        assert_eq!(snippets(store.search(query)).len(), 1, "{text}");
    }
}

#[test]
fn hits_are_ranked_filtered_and_paged() {
    let store = open(&MemoryDisk::default());
    let at = |seconds: usize| Timestamp::from_seconds(seconds as f64).unwrap();
    for number in 0..25 {
        let key = SessionKey::new("app", ["", "mei"][number % 2], "s");
        add(
            &store,
            &key,
            Event::user(&format!("refund number {number}")).with_timestamp(at(number)),
        );
    }
    add(
        &store,
        &SessionKey::new("other", "mei", "s"),
        Event::user("refund, refund").with_timestamp(at(0)),
    );
    assert_eq!(
        snippets(store.search("refund").limit(2)),
        ["«refund», «refund»", "«refund» number 24"]
    );
    assert_eq!(
        snippets(store.search("refund").app("app").user("").since(at(3)).until(at(6))),
        ["«refund» number 6", "«refund» number 4"]
    );
    assert_eq!(snippets(store.search(" ").app("other")), ["refund, refund"]);

    let (mut offset, mut times) = (Some(0), Vec::new());
    while let Some(next) = offset {
        let page = store.search("refund").app("app").limit(10).offset(next).wait().unwrap();
        times.extend(page.hits.iter().map(|hit| hit.event.timestamp()));
        offset = page.next;
    }
    assert_eq!(times, Vec::from_iter((0..25).rev().map(at)));
    assert!(matches!(store.search("refund").limit(0).wait(), Err(Error::InvalidInput(_))));
}

#[test]
fn a_snippet_is_one_short_line_around_the_match() {
    let filler = "Some other words.\n".repeat(500);
    let store = store_with(&[&format!("{filler}The \x1b[1m<b>needle</b> is here. {filler}")]);
    let hit = store.search("needle").wait().unwrap().hits.remove(0);
    let [before, found, after] = &hit.snippet.parts[..] else { panic!("{hit:?}") };
    assert!(before.starts_with('…') && before.ends_with("words. The [1m<b>"), "{before}");
    assert!(found == "needle" && after.starts_with("</b> is here. Some") && after.ends_with('…'));
    assert!(hit.snippet.to_string().chars().count() < 180);
}

#[test]
fn a_store_without_search_says_how_to_get_it() {
    let error = Store::in_memory().unwrap().search("x").wait().unwrap_err();
    assert!(error.to_string().contains("with_search"), "{error}");
}
