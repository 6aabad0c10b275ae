"""python -m reference"""

from reference.files import generated

for path, text in generated().items():
    path.write_text(text)
