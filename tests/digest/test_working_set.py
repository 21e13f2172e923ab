"""The working set shows a file as it is, or not at all."""

import re

import pytest

from tests.digest.test_digest import CONFIG, said_by, start, working_set

PATH = "/repo/app/config.py"


def call(agent, name, output="Done.", **arguments):
    return agent.reply("", [(name, arguments, output)])


def current(agent):
    texts = re.findall(
        r"^```(?:file|output of) .*?\n(.*?)\n```$", working_set(agent), re.DOTALL | re.MULTILINE
    )
    return [line for text in texts for line in text.split("\n") if not line.startswith("@@")]


def patch(*lines, path=PATH):
    return "\n".join(["*** Begin Patch", f"*** Update File: {path}", *lines, "*** End Patch"])


@pytest.mark.parametrize(
    "command",
    [
        "echo 'X = 1' >> app/config.py",
        "cat >> app/config.py <<'EOF'\nX = 1\nEOF",
        "cat > app/config.py <<EOF\nTIMEOUT_SECONDS = $LIMIT\nEOF",
        "cd app && sed -E -i 's/30/60/' config.py",
        "sed -i s/30/60/ app/*.py",
        "grep -rl TIMEOUT . | xargs sed -i s/30/60/",
        "find . -name '*.py' -exec perl -pi -e s/30/60/ {} +",
        "for f in a b; do sed -i s/30/60/ $f; done",
        "git apply fix.patch",
        "git switch -c fix origin/fix",
        "gh pr checkout 12",
        "cp /tmp/config.py app/",
        "find . -name config.py -delete",
        "git checkout v1.2",
        "git -C /repo pull origin release-1.2",
        "git checkout -- app",
        "rm -rf app",
        "cp backup.py app/config.py",
        "git reset -q HEAD~1 --hard",
        "git --no-pager checkout main",
        "git restore .",
        "git stash pop",
        "git bisect good",
        "hg update default",
        "rm app/{config,main}.py",
        "ls app/*.py | xargs rm",
        "for f in app/*.py; do rm $f; done",
        "bash -c 'rm app/config.py'",
        "cp -r ../other/. .",
        "Remove-Item app\\config.py",
        "sd 30 60 app/config.py",
    ],
)
def test_a_command_that_may_change_the_file_casts_doubt(command):
    assert current(start().read(PATH, CONFIG).run(command, "")) == []


@pytest.mark.parametrize(
    "command",
    [
        "python app/config.py",
        "cp app/config.py backup.py",
        "grep -i black app/config.py",
        "rm -rf build",
        "rm $TEMPORARY",
        "chmod +x app/config.py",
        "uv run app/config.py",
        "git restore --staged .",
        "git show --format=%h -- app/config.py",
    ],
)
def test_a_command_that_leaves_the_file_alone_casts_none(command):
    assert "TIMEOUT_SECONDS = 30" in current(start().read(PATH, CONFIG).run(command, ""))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("replace_in_file", {"path": PATH, "diff": "------- SEARCH\n30\n=======\n60\n+++++++ REPLACE"}),
        ("apply_diff", {"path": PATH, "diff": "..."}),
        ("search_and_replace", {"path": PATH, "search": "3.", "replace": "60", "use_regex": True}),
        ("delete_file", {"target_file": PATH}),
        ("write_file", {"path": PATH, "content": "APPENDED = 1", "mode": "append"}),
        ("remove_files", {"paths": [PATH]}),
        ("mcp__git__git_checkout", {"branch_name": "main"}),
        ("execute_code", {"code": f"open('{PATH}', 'w')"}),
        ("apply_patch", {"input": patch("@@", "-TIMEOUT_SECONDS = 30", "+T = 1", path="config.py")}),
    ],
)
def test_other_agents_edits_leave_no_old_text_unmarked(name, arguments):
    lines = current(call(start().read(PATH, CONFIG), name, **arguments))
    assert "TIMEOUT_SECONDS = 30" not in lines and "APPENDED = 1" not in lines


@pytest.mark.parametrize("everywhere", [{"replaceAll": True}, {"expected_replacements": 2}])
def test_each_spelling_of_replace_all_is_followed(everywhere):
    agent = call(
        start().read(PATH, CONFIG), "edit", filePath=PATH, oldString="path", newString="name", **everywhere
    )
    assert current(agent) == CONFIG.replace("path", "name").split("\n")


@pytest.mark.parametrize("spelling", ["{}:{}", "{}: {}", "{:05}| {}", "{} | {}", "{}|{}", "{:6}→{}"])
def test_each_way_to_number_lines_keeps_the_indentation(spelling):
    output = "\n".join(spelling.format(*pair) for pair in enumerate(CONFIG.split("\n"), 1))
    assert current(call(start(), "read_file", output, path=PATH)) == CONFIG.split("\n")


def test_an_edit_of_a_crlf_file_is_applied():
    agent = start().read(PATH, CONFIG.replace("\n", "\r\n")).edit(PATH, "30\nRETRY_LIMIT", "45\nRETRIES")
    call(agent, "apply_patch", input=patch("@@", "-import os", "+import re"))
    expected = CONFIG.replace("30\nRETRY_LIMIT", "45\nRETRIES").replace("import os", "import re")
    assert current(agent) == expected.replace("\n", "\r\n").split("\n")


def test_a_patch_matches_whole_lines_and_one_that_fits_twice_casts_doubt():
    text = "max_size = 10\nsize = 1\ndef a():\n    return None\ndef b():\n    return None"
    agent = call(start().read(PATH, text), "apply_patch", input=patch("@@", "-size = 1", "+size = 2"))
    assert current(agent)[:2] == ["max_size = 10", "size = 2"]
    call(agent, "apply_patch", input=patch("@@ def b():", "-    return None", "+    return 1"))
    assert current(agent) == []


def test_an_edit_that_starts_inside_the_last_known_line_casts_doubt():
    agent = start().read(PATH, CONFIG).edit(PATH, ".read()\nmore = 1", ".readline()\nmore = 2")
    assert "    return open(path).read()" not in current(agent)


def test_lines_that_a_fresh_look_no_longer_finds_are_doubted():
    agent = start().read(PATH, CONFIG).read(PATH, CONFIG.partition("\n\ndef")[0])
    assert current(agent) == CONFIG.split("\n")[:4]
    agent = start().read(PATH, CONFIG).run(f"sed -n 3,4p {PATH}", "TIMEOUT_SECONDS = 30\nRETRY_LIMIT = 9")
    assert current(agent) == ["TIMEOUT_SECONDS = 30", "RETRY_LIMIT = 9"]


@pytest.mark.parametrize(
    "output",
    [
        "Error: File not found: config.py",
        "cat: config.py: No such file or directory",
        "File unchanged since last read.",
        "[elbowroom: outline of 7 lines]\ndef load_config(path): ...",
    ],
)
def test_what_a_host_says_in_place_of_a_file_is_not_its_text(output):
    assert current(call(start().read(PATH, CONFIG), "read_file", output, path=PATH)) == CONFIG.split("\n")


@pytest.mark.parametrize(
    ("command", "is_current"),
    [
        ("git diff HEAD -- app", True),
        ("git show abc1234", False),
        ("git diff a b", False),
        ("black --diff .", False),
    ],
)
def test_only_a_diff_of_the_working_tree_shows_a_file_as_it_is(command, is_current):
    diff = "--- a/app/config.py\n+++ b/app/config.py\n@@ -3 +3 @@\n-TIMEOUT_SECONDS = 1\n+TIMEOUT_SECONDS = 2"
    assert ("TIMEOUT_SECONDS = 2" in current(start().run(command, diff))) is is_current


def test_files_of_one_name_in_two_folders_stay_apart():
    agent = start().run("cd api && cat main.py", "API_PORT = 8000")
    call(agent, "exec_command", "WEB_PORT = 3000", cmd="cat main.py", workdir="/repo/web")
    assert sorted(current(agent)) == ["API_PORT = 8000", "WEB_PORT = 3000"]


def test_the_output_of_several_files_is_doubted_once_one_is_edited():
    agent = start().run("cat app/config.py; cat b.py", CONFIG)
    assert "RETRY_LIMIT = 3" in current(agent)
    assert "RETRY_LIMIT = 3" not in current(agent.edit(PATH, "RETRY_LIMIT = 3", "RETRY_LIMIT = 4"))


def test_an_agent_that_writes_its_calls_as_tags_is_followed():
    def answer(*texts):
        agent.history.append({"role": "user", "content": [{"type": "text", "text": text} for text in texts]})

    agent = start().reply("<read_file>\n<path>config.py</path>\n</read_file>")
    answer("[read_file for 'config.py'] Result:", CONFIG)
    assert current(agent) == CONFIG.split("\n")
    agent.reply(
        "<function=str_replace_editor>\n<parameter=path>config.py</parameter>\n"
        "<parameter=old_str>= 30</parameter>\n<parameter=new_str>= 45</parameter>\n</function>"
    )
    answer("EXECUTION RESULT of [str_replace_editor]:\nThe file has been edited.")
    assert "TIMEOUT_SECONDS = 45" in current(agent)
    agent.reply("<replace_in_file>\n<path>config.py</path>\n<diff>...</diff>\n</replace_in_file>")
    answer("[replace_in_file for 'config.py'] Result:", "Saved.")
    assert current(agent) == []
    agent.reply("<attempt_completion><result>Done.</result></attempt_completion>")
    answer("[attempt_completion] Result:", "<feedback>\nUse minutes.\n</feedback>")
    assert [text for text in said_by("user", agent) if "Use minutes." in text or "RETRY_LIMIT" in text] == [
        "<feedback>\nUse minutes.\n</feedback>"
    ]


def test_an_edit_in_one_known_stretch_casts_doubt_on_a_second_look_at_part_of_it():
    agent = start().run(f"tail -n 2 {PATH}", "RETRY_LIMIT = 3\nVERBOSE = False")
    agent.run(f"sed -n 3,4p {PATH}", "TIMEOUT_SECONDS = 30\nRETRY_LIMIT = 3")
    agent.edit(PATH, "30\nRETRY_LIMIT = 3", "30\nRETRY_LIMIT = 4")
    assert current(agent) == ["TIMEOUT_SECONDS = 30", "RETRY_LIMIT = 4"]


def test_a_hosts_count_of_lines_is_not_the_files_first_line():
    output = f"Chunk ID: 1\nProcess exited with code 0\nOutput:\nTotal output lines: 7\n\n{CONFIG}"
    assert f"@@ 1-7\n{CONFIG}" in working_set(start().run(f"cat {PATH}", output))


def test_a_file_in_the_agents_stated_folder_keeps_its_short_path_and_its_edits():
    agent = call(start(), "exec_command", CONFIG, cmd="cat config.py", workdir="/repo")
    call(agent, "apply_patch", input=patch("@@", "-import os", "+import re", path="/repo/config.py"))
    assert "```file config.py\n@@ 1-7\nimport re\n" in working_set(agent)


@pytest.mark.parametrize(
    "command", [f"mv {PATH} /repo/app/options.py", "cd /repo/app && git mv config.py options.py"]
)
def test_a_moved_file_is_shown_under_its_new_name(command):
    text = working_set(start().read(PATH, CONFIG).run(command, ""))
    assert f"options.py\n@@ 1-7\n{CONFIG}" in text and "config.py" not in text


def test_a_deleted_file_and_a_scratch_file_are_left_out():
    agent = start().read(PATH, CONFIG).read("/repo/app/old.py", "OLD = 1")
    call(agent, "Write", file_path="/tmp/try.py", content="SCRATCH = 1").run("rm /repo/app/old.py", "")
    assert current(agent) == CONFIG.split("\n") and "old.py" not in working_set(agent)


def test_a_file_whose_text_finds_no_room_is_outlined():
    agent = start().read(PATH, CONFIG)
    for number in range(6):
        agent.read(f"/repo/m{number}.py", "\n".join(f"total += {number} * {at}" for at in range(900)))
    assert "config.py: TIMEOUT_SECONDS, RETRY_LIMIT, load_config\n" in working_set(agent).replace(
        "\n```", "\n"
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("move_file", {"source": PATH, "destination": "/repo/lib/config.py"}),
        ("Bash", {"command": "mv /repo/{app,lib}/config.py"}),
        ("Bash", {"command": "cd /repo/app && mv config.py ../lib"}),
        (
            "apply_patch",
            {"input": patch("*** Move to: /repo/lib/config.py", "@@", "-import os", "+import re")},
        ),
    ],
)
def test_a_moved_file_keeps_its_text_under_the_new_path(name, arguments):
    agent = call(start().read(PATH, CONFIG), name, **arguments)
    text = working_set(agent)
    assert (
        "TIMEOUT_SECONDS = 30" in current(agent) and "file /repo/lib/config.py\n" in text and PATH not in text
    )


def test_a_relative_path_does_not_make_scratch_of_a_project_in_a_temporary_folder():
    agent = start().read("/tmp/shop/config.py", CONFIG).run("cat README.md", "# Shop")
    assert "TIMEOUT_SECONDS = 30" in current(agent)
