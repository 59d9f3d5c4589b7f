"""Every shipped skill meets the Agent Skills specification."""

import re
from pathlib import Path

import pytest
from skills_ref import validate

SKILLS = sorted(path for path in (Path(__file__).parents[2] / ".agents/skills").iterdir() if path.is_dir())


@pytest.mark.parametrize("skill", SKILLS, ids=lambda path: path.name)
def test_the_skill_passes_the_validator_and_holds_the_files_that_it_links(skill):
    assert validate(skill) == []
    for link in re.findall(r"\]\(([^:)#]+)\)", (skill / "SKILL.md").read_text()):
        assert (skill / link).is_file()
