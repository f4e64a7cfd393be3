//! What must not compile. The library includes this file among its doctests.
//!
//! Each case is a program in two versions that differ in one line, so the one that is refused cannot
//! be refused for another reason. Nightly Rust checks the error's code too.

macro_rules! cases {
    ($($name:ident: $code:literal, $before:literal, $sound:literal / $unsound:literal, $after:literal;)*) => {$(
        #[doc = concat!("```no_run\n", $before, "\n", $sound, "\n", $after, "\n```")]
        #[doc = concat!("```compile_fail,", $code, "\n", $before, "\n", $unsound, "\n", $after, "\n```")]
        mod $name {}
    )*};
}

cases! {
    go_takes_only_what_is_send: "E0277",
        "",
        "let shared = std::sync::Arc::new(1);" / "let shared = std::rc::Rc::new(1);",
        "goro::go!(move || *shared);";

    go_returns_only_what_is_send: "E0277",
        "",
        "goro::go!(|| std::sync::Arc::new(1));" / "goro::go!(|| std::rc::Rc::new(1));",
        "";

    go_borrows_nothing: "E0373",
        "let text = String::new();",
        "goro::go!(move || text.len());" / "goro::go!(|| text.len());",
        "";

    a_scope_shares_only_what_is_sync: "E0277",
        "",
        "let shared = std::sync::Mutex::new(1);" / "let shared = std::cell::Cell::new(1);",
        "goro::scope(|s| drop(goro::go!(s, || format!(\"{shared:?}\"))));";

    a_scope_returns_only_what_is_send: "E0277",
        "",
        "use std::sync::Arc as Shared;" / "use std::rc::Rc as Shared;",
        "goro::scope(|s| drop(goro::go!(s, || Shared::new(1))));";

    a_child_borrows_nothing_from_inside_the_scope: "E0373",
        "goro::scope(|s| { let text = String::new();",
        "goro::go!(s, move || text.len());" / "goro::go!(s, || text.len());",
        "});";

    a_grandchild_borrows_nothing_from_a_child: "E0373",
        "goro::scope(|s| { s.spawn(move || { let text = String::new();",
        "s.spawn(move || text.len());" / "s.spawn(|| text.len());",
        "}); });";

    a_builder_borrows_nothing_from_inside_the_scope: "E0373",
        "goro::scope(|s| { let (text, builder) = (String::new(), goro::Builder::new());",
        "builder.spawn_scoped(s, move || text.len())" / "builder.spawn_scoped(s, || text.len())",
        ".unwrap(); });";

    a_borrow_lasts_until_the_scope_ends: "E0499",
        "let mut count = 0; goro::scope(|s| { s.spawn(|| count += 1);",
        "s.spawn(|| ());" / "s.spawn(|| count += 1);",
        "});";

    a_handle_stays_in_its_scope: "E0521",
        "let mut kept = None; goro::scope(|s| {",
        "kept = Some(s.spawn(|| 1).join());" / "kept = Some(s.spawn(|| 1));",
        "});";

    a_scope_cannot_be_kept: "E0521",
        "let mut kept = None; goro::scope(|s| {",
        "kept = Some(format!(\"{s:?}\"));" / "kept = Some(s);",
        "});";

    a_scope_cannot_go_to_a_detached_goroutine: "E0521",
        "goro::scope(|s| {",
        "goro::go!(s, move || drop(s.spawn(|| ())));" / "goro::go!(move || drop(s.spawn(|| ())));",
        "});";

    a_group_takes_only_what_is_send: "E0277",
        "",
        "let shared = std::sync::Arc::new(1);" / "let shared = std::rc::Rc::new(1);",
        "_ = goro::sync::ErrGroup::new().run(|group| Ok(group.go(move || Err(*shared))));";

    a_groups_error_is_send: "E0277",
        "",
        "use std::sync::Arc as Shared;" / "use std::rc::Rc as Shared;",
        "_ = goro::sync::ErrGroup::new().run(|group| Ok(group.go(|| Err(Shared::new(1)))));";

    a_group_borrows_nothing_from_inside: "E0373",
        "_ = goro::sync::ErrGroup::new().run(|group| { let text = String::new();",
        "group.go(move || Err(text.len()));" / "group.go(|| Err(text.len()));",
        "Ok(()) });";

    a_group_cannot_be_kept: "E0521",
        "let mut kept = None; _ = goro::sync::ErrGroup::new().run(|group| {",
        "kept = Some(group.context().clone());" / "kept = Some(group);",
        "Ok::<_, ()>(()) });";

    a_contexts_value_is_send_and_sync: "E0277",
        "",
        "let value = std::sync::Mutex::new(1);" / "let value = std::cell::Cell::new(1);",
        "_ = goro::context::Context::background().with_value(value);";
}
