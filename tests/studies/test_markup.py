from kcfs.studies.markup import latex_text, markdown_text


def test_markup_leaves_no_command():
    assert latex_text(r"\input{x}_1") == r"\textbackslash{}input\{x\}\_1"
    assert markdown_text("[a](b)\n`c`") == r"\[a\](b) \`c\`"
