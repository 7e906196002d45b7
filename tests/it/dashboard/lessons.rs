use agent_fix::entry::demo::sample::NAME;
use serde_json::json;

use super::{Person, chromium::Browser, stage};
use crate::lessons::{REPOSITORY, propose};

const MARKUP: &str = r#"</textarea>"><img src=x onerror=alert(1)><script>alert(2)</script>"#;

#[tokio::test]
async fn a_maintainer_rewords_refuses_and_withdraws_lessons_and_sees_markup_as_text() {
    let (stage, browser) = tokio::join!(stage(vec![], &[]), Browser::start());
    browser.open(&format!("{}/lessons", stage.url)).await;
    browser.press("Sign in with GitHub").await;
    browser.press("Authorize").await;
    browser.shows("No lesson here yet").await;

    let store = stage.store().await;
    for text in ["Raise `ValueError` for bad input, and name the part that could not be read.", MARKUP, "Use floats."] {
        propose(&store, REPOSITORY, NAME, text).await;
    }
    browser.press("Lessons").await;
    browser.shows(MARKUP).await;
    assert_eq!(browser.run("return document.querySelectorAll('main img, main script').length").await, 0);
    browser.press("Reword lesson 3").await;
    browser.fill("text", "Keep durations in\nwhole seconds.").await;
    browser.press("Use these words").await;
    browser.shows("accepted by maintainer").await;
    browser.press("Refuse lesson 2").await;
    browser.shows("refused by maintainer").await;
    browser.press("Reword lesson 1").await;
    browser.assert_sound("lessons").await;
    browser.press("Withdraw lesson 3").await;
    browser.shows("withdrawn by maintainer").await;
    browser.press("Accept lesson 1").await;
    browser.shows("Accepted 1").await;

    let withdrawn = &Person::with_token(&stage).read("/lessons?state=withdrawn").await["lessons"];
    assert_eq!(json!([withdrawn[0]["text"], withdrawn[1]]), json!(["Keep durations in whole seconds.", null]));
}
