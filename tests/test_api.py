import inspect

import histoloop
from histoloop import Project


def test_every_public_signature_can_be_inspected():
    public = [getattr(histoloop, name) for name in dir(histoloop) if name[0] != "_"]
    members = [member for each in public if inspect.isclass(each) for member in vars(each).values()]
    signatures = [inspect.signature(f) for f in public + members if inspect.isfunction(f)]
    assert inspect.signature(Project.measure) in signatures


def test_a_project_serves_as_its_folder(project):
    assert Project(project).folder == project.folder
