//! From a stack's addresses to the calls that a profile shows.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use super::Kind;
use crate::diag::noise::SPAWNED_CLOSURE;
use crate::diag::symbols::{Frame, Symbols};

/// An address, and one of its functions: it has several if some were inlined.
pub type Call = (usize, Frame);
/// Innermost first. Never empty, since pprof would show a sample without a stack nowhere.
pub type Calls = Arc<[Arc<Call>]>;
type SpawnSite = Option<&'static Location<'static>>;

/// Keeps one copy of each stack and of each call, whose names can be long.
#[derive(Default)]
pub struct Resolver {
    symbols: Symbols,
    calls: HashMap<Call, Arc<Call>>,
    stacks: HashMap<(Box<[usize]>, SpawnSite), Calls>,
}

impl Resolver {
    pub fn resolve(&mut self, kind: Kind, addresses: &[usize], spawn_site: SpawnSite) -> Calls {
        let look_up = || {
            let mut calls = crate::grow_stack(|| match kind {
                // Time inside goro is worth seeing.
                Kind::Cpu => self.symbols.calls(addresses),
                _ => self.symbols.telling_calls(addresses),
            });
            match (calls.last_mut(), spawn_site) {
                (None, _) => {
                    calls.push((0, Frame { function: "[no stack]".into(), file: None, line: None }))
                }
                // Or pprof would take them all for one function.
                (Some((_, first)), Some(site)) if first.function == SPAWNED_CLOSURE => {
                    first.function = format!("(closure spawned at {site})");
                }
                _ => {}
            }
            let share = |call| {
                Arc::clone(self.calls.entry(call).or_insert_with_key(|call| Arc::new(call.clone())))
            };
            calls.into_iter().map(share).collect()
        };
        Arc::clone(self.stacks.entry((addresses.into(), spawn_site)).or_insert_with(look_up))
    }
}
