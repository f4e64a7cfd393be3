use tempfile::TempDir;

use super::*;

/// Reads a stand-in for sysfs, in which each CPU also has two caches of its own.
fn machine(online: &str, caches: &[&str], nodes: &[&str]) -> Topology {
    let system = TempDir::new().unwrap();
    let write = |path: &str, text: &str| {
        let path = system.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("{text}\n")).unwrap();
        path
    };
    write("cpu/online", online);
    write("node/possible", "0-7");
    for (node, cpus) in nodes.iter().enumerate() {
        write(&format!("node/node{node}/cpulist"), cpus);
    }
    for &shared in caches {
        for cpu in cpus_in(&write("scratch", shared)) {
            let own = cpu.to_string();
            for (index, level, cpus) in [(0, "1", &*own), (1, "3", shared), (2, "2", &own)] {
                write(&format!("cpu/cpu{cpu}/cache/index{index}/level"), level);
                write(&format!("cpu/cpu{cpu}/cache/index{index}/shared_cpu_list"), cpus);
            }
        }
    }
    Topology::read(system.path())
}

fn order(topology: &Topology, own: usize, cpus: impl Iterator<Item = usize> + Clone) -> Vec<usize> {
    topology.nearest_first(own, cpus, |&cpu| cpu).collect()
}

#[test]
fn a_shared_cache_comes_first_and_then_a_shared_node() {
    let chiplets = machine("0-7", &["0-1", "2-3", "4-5", "6-7"], &["0-3", "4-7"]);
    assert_eq!(order(&chiplets, 6, 0..8), [6, 7, 4, 5, 0, 1, 2, 3]);
    assert_eq!(order(&chiplets, 2, (0..8).rev()), [3, 2, 1, 0, 7, 6, 5, 4]);
}

#[test]
fn sockets_may_number_their_cpus_in_turn() {
    let sockets = ["0,2,4-5", "1,3,6-7"];
    assert_eq!(order(&machine("0-7", &sockets, &sockets), 3, 0..8), [1, 3, 6, 7, 0, 2, 4, 5]);
}

#[test]
fn nodes_may_share_a_cache() {
    let clusters = machine("0-7", &["0-3", "4-7"], &["0-1", "2-3", "4-5", "6-7"]);
    assert_eq!(order(&clusters, 7, 0..8), [6, 7, 4, 5, 0, 1, 2, 3]);
}

#[test]
fn either_half_of_the_description_is_enough() {
    assert_eq!(order(&machine("0-3", &["0-1", "2-3"], &[]), 2, 0..4), [2, 3, 0, 1]);
    assert_eq!(order(&machine("0-3", &[], &["0-1", "", "2-3"]), 2, 0..4), [2, 3, 0, 1]);
}

#[test]
fn offline_and_unknown_cpus_are_still_visited_once() {
    let gaps = machine("0-1,4-5", &["0-1", "4-5"], &["0-1", "4-9"]);
    assert_eq!(order(&gaps, 4, [usize::MAX, 2, 5, 0].into_iter()), [5, usize::MAX, 2, 0]);
}

#[test]
fn one_cache_or_no_description_is_flat() {
    for flat in [
        machine("0-63", &["0-63"], &["0-63"]),
        machine("0-99999999999", &[], &[]),
        machine("nonsense", &["0", "1"], &["0", "1"]),
        Topology::read(Path::new("/nonexistent")),
    ] {
        assert!(flat.is_flat());
        assert_eq!(order(&flat, 1, [2, 0, 1].into_iter()), [2, 0, 1]);
    }
}
