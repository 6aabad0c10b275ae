"""playbooks/migrate.yml, as a user runs it."""

from moving import SAMPLES, migrate, without_lark

SOURCE = f"src={SAMPLES / 'keepalived.conf'}"


def test_it_writes_once_and_spares_what_its_user_has_edited(tmp_path):
    inventory = tmp_path / "new"
    arguments = (SOURCE, f"dest={inventory}", "balancers=10.0.0.2,10.0.0.3")
    assert "changed=1" in migrate(*arguments, "--check")
    assert not inventory.exists()

    assert "keepalived.conf:4: unsupported: smtp_server" in migrate(*arguments)
    hosts = (inventory / "hosts.yml").read_text()
    assert "lb2: {ansible_host: 10.0.0.3}" in hosts
    assert "changed=0" in migrate(*arguments)

    (inventory / "hosts.yml").write_text("# mine\n")
    assert "would overwrite" in migrate(*arguments, succeeds=False)
    assert (inventory / "hosts.yml").read_text() == "# mine\n"
    migrate(*arguments, "force=true")
    assert (inventory / "hosts.yml").read_text() == hosts


def test_a_broken_file_is_named_and_nothing_is_written(tmp_path):
    (tmp_path / "old.conf").write_text("\nvirtual_server 10.0.0.100 80 {\n")
    output = migrate(f"src={tmp_path / 'old.conf'}", f"dest={tmp_path / 'new'}", succeeds=False)
    assert "old.conf, line 2: the block that begins here is not closed" in output
    assert not (tmp_path / "new").exists()


def test_without_arguments_it_says_how_to_run_it():
    assert "run it with -e src=FILE -e dest=DIRECTORY" in migrate(succeeds=False)


def test_without_the_parser_library_it_says_what_to_install(tmp_path):
    with without_lark():
        assert "pip install lark" in migrate(SOURCE, f"dest={tmp_path}", succeeds=False)
