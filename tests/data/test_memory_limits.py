from tcw_plugin.data import memory


def test_a_limit_in_cgroups_of_version_1(tmp_path, monkeypatch):
    (job := tmp_path / "memory/slurm/job_7").mkdir(parents=True)
    (job / "memory.limit_in_bytes").write_text("4000\n")
    (tmp_path / "own").write_text("5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n0::/\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.delenv("LOCAL_WORLD_SIZE", raising=False)
    assert memory.machine_share() == 4000
