use nix::sched::{sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::*;

const V2_MOUNT: &str = "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
const V1_MOUNTS: &str = "\
    31 24 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
    32 24 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

/// A stand-in for the root directory.
struct Tree(TempDir);

impl Tree {
    fn new(memberships: &str, mounts: impl AsRef<[u8]>) -> Tree {
        Tree(TempDir::new().unwrap())
            .file("proc/self/cgroup", memberships)
            .file("proc/self/mountinfo", mounts)
    }

    fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Tree {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn v1(self, cgroup: &str, quota: i64) -> Tree {
        self.file(&format!("{cgroup}/cpu.cfs_quota_us"), format!("{quota}\n"))
            .file(&format!("{cgroup}/cpu.cfs_period_us"), "100000\n")
    }

    fn v2(self, cgroup: &str, limit: &str) -> Tree {
        self.file(&format!("{cgroup}/cpu.max"), format!("{limit}\n"))
    }

    fn quota(&self) -> Option<usize> {
        Quotas::under(self.0.path()).tightest()
    }

    fn throttled_millis(&self) -> u128 {
        Quotas::under(self.0.path()).throttled_time().as_millis()
    }

    fn runnable(&self, threads: &[i32]) -> Option<RunnableTimes> {
        RunnableTimes::under(self.0.path(), &threads.iter().copied().collect())
    }
}

#[test]
fn v2_quotas_round_up_and_nonsense_is_no_limit() {
    for (limit, expected) in [
        ("200000 100000", Some(2)),
        ("200001 100000", Some(3)),
        ("1000 100000", Some(1)),
        ("200000 50000", Some(4)),
        ("max 100000", None),
        ("100000 0", None),
        ("100000", None),
        ("", None),
    ] {
        let tree = Tree::new("0::/app\n", V2_MOUNT).v2("cg/app", limit);
        assert_eq!(tree.quota(), expected, "{limit:?}");
    }
}

#[test]
fn v1_quotas_come_from_the_cpu_controller() {
    for (quota, expected) in [(250_000, Some(3)), (50_000, Some(1)), (-1, None)] {
        let tree = Tree::new("3:cpuset:/other\n2:cpu,cpuacct:/app\n", V1_MOUNTS)
            .v1("cg/cpuset/app", 100_000)
            .v1("cg/cpu,cpuacct/other", 100_000)
            .v1("cg/cpu,cpuacct/app", quota);
        assert_eq!(tree.quota(), expected, "{quota}");
    }
}

#[test]
fn the_tightest_level_wins() {
    for tightest in ["cg", "cg/a", "cg/a/b/c"] {
        let tree = Tree::new("0::/a/b/c\n", V2_MOUNT)
            .v2("cg/a", "800000 100000")
            .v2("cg/a/b", "max 100000")
            .v2("cg/a/b/c", "600000 100000")
            .v2("cg/a/sibling", "100000 100000")
            .v2(tightest, "300000 100000");
        assert_eq!(tree.quota(), Some(3), "{tightest}");
    }
}

#[test]
fn a_hybrid_system_obeys_whichever_hierarchy_has_the_controller() {
    let unified = "33 24 0:29 / /cg/unified rw - cgroup2 cgroup2 rw\n";
    let hybrid = || Tree::new("2:cpu,cpuacct:/a/b\n0::/c\n", [unified, V1_MOUNTS].concat());
    assert_eq!(hybrid().v1("cg/cpu,cpuacct/a", 400_000).quota(), Some(4));
    assert_eq!(hybrid().v2("cg/unified/c", "5000 1000").quota(), Some(5));
}

#[test]
fn a_container_may_mount_only_its_subtree() {
    let mount = "32 24 0:28 /docker/abc /cg/cpu ro master:9 - cgroup cgroup rw,cpu\n";
    for (cgroup, expected) in
        [("/docker/abc", Some(4)), ("/docker/abc/job", Some(2)), ("/docker/abcd", None)]
    {
        let tree = Tree::new(&format!("2:cpu:{cgroup}\n"), mount)
            .v1("cg", 100_000)
            .v1("cg/cpu", 400_000)
            .v1("cg/cpu/job", 200_000);
        assert_eq!(tree.quota(), expected, "{cgroup}");
    }
}

#[test]
fn a_namespace_limits_only_the_cgroups_inside_it() {
    for (memberships, expected) in [("0::/\n", Some(2)), ("0::/../outside\n", None)] {
        let tree = Tree::new(memberships, V2_MOUNT).v2("cg", "200000 100000");
        assert_eq!(tree.quota(), expected, "{memberships}");
    }
}

#[test]
fn odd_names_are_understood() {
    let mounts = b"bad line\n\
        29 24 8:1 / /media/\xff rw - ext4 /dev/sda1 rw\n\
        30 24 0:26 /a\\134x2db /my\\040cg rw - cgroup2 none rw\n";
    let tree = Tree::new("0::/a\\x2db/c:d\n", mounts).v2("my cg/c:d", "200000 100000");
    assert_eq!(tree.quota(), Some(2));
}

#[test]
fn missing_files_mean_no_limit() {
    assert_eq!(Tree(TempDir::new().unwrap()).quota(), None);
    assert_eq!(Tree::new("0::/app\n", "").quota(), None);
    assert_eq!(Tree::new("0::/app\n", V2_MOUNT).quota(), None);
}

#[test]
fn pinning_the_calling_thread_changes_nothing() {
    let unpinned = allowed_cpus();
    let pinned = thread::spawn(|| {
        let mut one_cpu = CpuSet::new();
        one_cpu.set(sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(Pid::from_raw(0), &one_cpu).unwrap();
        allowed_cpus()
    });
    assert!(unpinned >= 1);
    assert_eq!(pinned.join().unwrap(), unpinned);
}

#[test]
fn throttling_is_read_in_each_versions_unit() {
    let v1 = Tree::new("2:cpu,cpuacct:/app\n", V1_MOUNTS).v1("cg/cpu,cpuacct/app", 50_000).file(
        "cg/cpu,cpuacct/app/cpu.stat",
        "nr_periods 9\nnr_throttled 4\nthrottled_time 250000000\nburst_time 1000000\n",
    );
    assert_eq!(v1.throttled_millis(), 250);
    for (stat, expected) in [
        ("usage_usec 9000\nnr_throttled 4\nthrottled_usec 250000\nburst_usec 1000\n", 250),
        ("usage_usec 9000\n", 0),
        ("throttled_usec many\n", 0),
    ] {
        let v2 = Tree::new("0::/app\n", V2_MOUNT).v2("cg/app", "50000 100000");
        assert_eq!(v2.file("cg/app/cpu.stat", stat).throttled_millis(), expected, "{stat:?}");
    }
}

#[test]
fn throttling_counts_once_for_each_level_with_a_quota() {
    let mut tree = Tree::new("0::/a/b/c\n", V2_MOUNT.repeat(2));
    for (cgroup, limit, micros) in [
        ("cg/a", "100000 100000", 1000),
        ("cg/a/b", "max 100000", 20_000),
        ("cg/a/b/c", "400000 100000", 300_000),
        ("cg/a/sibling", "100000 100000", 4_000_000),
    ] {
        let stat = format!("throttled_usec {micros}\n");
        tree = tree.v2(cgroup, limit).file(&format!("{cgroup}/cpu.stat"), stat);
    }
    assert_eq!(tree.throttled_millis(), 301);
}

#[test]
fn runnable_time_adds_running_and_waiting_of_the_chosen_threads() {
    let tasks = |stats: &[(i32, &str)]| {
        stats.iter().fold(Tree::new("", ""), |tree, (id, stat)| {
            tree.file(&format!("proc/self/task/{id}/schedstat"), format!("{stat}\n"))
        })
    };
    let (kept, ended, started, other) = (1, 2, 3, 4);
    let chosen = [kept, ended, started];
    let before = tasks(&[(kept, "100 200 7"), (ended, "9000 9000 7"), (other, "0 0 0")]);
    let after = tasks(&[(kept, "101 220 8"), (started, "300 4000 1"), (other, "50000 0 1")]);
    let time = after.runnable(&chosen).unwrap().since(&before.runnable(&chosen).unwrap());
    assert_eq!(time, Duration::from_nanos(4321));

    for unhelpful in [tasks(&[]), tasks(&[(kept, "0 0 0")]), tasks(&[(kept, "what")])] {
        assert!(unhelpful.runnable(&chosen).is_none());
    }
}
