//! libFuzzer on the parser that `PARSER` names. `fuzz/run` builds and runs this.
#![no_main]

mod parsers;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::{Value, json};

static PARSER: LazyLock<parsers::Parser> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").unwrap_or_default();
    parsers::PARSERS.iter().find(|(name, _)| *name == wanted).expect("PARSER names a folder in fuzz/seeds").1
});

fuzz_target!(|input: &[u8]| PARSER(input));

// Changing bytes seldom leaves JSON valid, so half the time a value in one line of it is replaced instead.
fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    match random.bool().then(|| with_another_value(&data[..size], &mut random)).flatten() {
        Some(changed) if changed.len() <= most => {
            data[..changed.len()].copy_from_slice(changed.as_bytes());
            changed.len()
        }
        _ => fuzzer_mutate(data, size, most),
    }
});

fn with_another_value(input: &[u8], random: &mut fastrand::Rng) -> Option<String> {
    let lines: Vec<_> = str::from_utf8(input).ok()?.lines().collect();
    let (line, donor) = (random.choice(&lines)?, random.choice(&lines)?);
    let mut value: Value = serde_json::from_str(line).ok()?;
    let borrowed = somewhere(&mut serde_json::from_str(donor).unwrap_or_default(), random).take();
    let odd = [json!(null), json!(true), json!(-1), json!(u64::MAX), json!(0.5), json!(""), json!([[]]), json!({})];
    *somewhere(&mut value, random) = if random.bool() { borrowed } else { random.choice(odd)? };
    Some(lines.join("\n").replacen(line, &value.to_string(), 1))
}

fn somewhere<'a>(value: &'a mut Value, random: &mut fastrand::Rng) -> &'a mut Value {
    let size = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if size == 0 || random.u8(..6) == 0 {
        return value;
    }
    let place = random.usize(..size);
    match value {
        Value::Array(items) => somewhere(&mut items[place], random),
        Value::Object(fields) => somewhere(fields.values_mut().nth(place).expect("it is within the size"), random),
        plain => plain,
    }
}
