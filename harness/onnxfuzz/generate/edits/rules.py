"""Which rules apply to a lone operator and which to a template, and how an edit becomes a case."""

from collections.abc import Mapping

from onnxfuzz.case.model import Case
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.edits import nodes, operands, surroundings
from onnxfuzz.generate.edits.original import Edit, Rule
from onnxfuzz.ops.memo import Memo

OFTEN, USUALLY, SELDOM, RARELY = 3.0, 1.0, 0.3, 0.1
"""How eagerly a rule's edits are tried. A rule that lists many edits for each bug that it meets ranks low."""

MAY_BREAK: Mapping[Rule, float] = {
    operands.empty_size: OFTEN,
    operands.unit_size: RARELY,
    operands.empty_operand: USUALLY,
    operands.smaller_operand: RARELY,
    operands.lower_rank: SELDOM,
    operands.doubtful_steering: USUALLY,
    nodes.omitted_operand: OFTEN,
    nodes.omitted_output: OFTEN,
    nodes.further_output: OFTEN,
    nodes.repeated_output: OFTEN,
    nodes.doubtful_attribute: USUALLY,
}
"""What a kernel must check. On a lone operator, these edits are run even if they make the case invalid."""
OF_OPERATOR: Mapping[Rule, float] = {
    **MAY_BREAK,
    operands.long_size: SELDOM,
    operands.boundary_values: RARELY,
    operands.harsh_values: RARELY,
    operands.far_steering: OFTEN,
    operands.mixed_dtypes: USUALLY,
    operands.other_source: RARELY,
    operands.undeclared_sizes: SELDOM,
    nodes.unread_outputs: USUALLY,
    nodes.computed_steering: USUALLY,
    surroundings.in_function: USUALLY,
    surroundings.between_transposes: USUALLY,
    surroundings.between_quantisers: RARELY,
    surroundings.split_among_threads: SELDOM,
}
OF_TEMPLATE: Mapping[Rule, float] = {
    operands.empty_size: OFTEN,
    operands.smaller_operand: SELDOM,
    operands.lower_rank: SELDOM,
    operands.higher_rank: USUALLY,
    operands.lowest_ranks: OFTEN,
    operands.long_size: RARELY,
    operands.harsh_values: RARELY,
    operands.other_constant: USUALLY,
    operands.doubtful_steering: USUALLY,
    operands.other_dtype: USUALLY,
    operands.mixed_dtypes: OFTEN,
    operands.other_source: RARELY,
    operands.undeclared_sizes: SELDOM,
    nodes.omitted_operand: USUALLY,
    nodes.omitted_everywhere: OFTEN,
    nodes.further_output: OFTEN,
    nodes.other_attribute: OFTEN,
    nodes.swapped_operands: USUALLY,
    nodes.result_in_another_position: OFTEN,
    nodes.moved_producer: OFTEN,
    nodes.exposed_result: OFTEN,
    nodes.second_reader: USUALLY,
    nodes.identity_on_edge: USUALLY,
    nodes.computed_operand: SELDOM,
    nodes.copied_operand: USUALLY,
    nodes.computed_steering: SELDOM,
    nodes.copied_result: SELDOM,
    surroundings.in_nested_graph: SELDOM,
    surroundings.other_opset: RARELY,
    surroundings.other_settings: SELDOM,
    surroundings.lossy_rewrites: USUALLY,
}
"""What a rewrite must check: who else reads a result, and what each operand and attribute is."""


def departed(case: Case, edit: Edit, memo: Memo | None = None, *, may_be_invalid: bool) -> Example | None:
    editor = Editor.of(case, memo)
    edit(editor)
    example = editor.seal()
    if example.expected.invalid and may_be_invalid:
        # The loader could refuse declared sizes, so make them symbolic to reach the kernel.
        operands.undeclare(set(editor.tensors), editor)
        example = editor.seal(example.expected)
    unwanted = example.expected.too_large or (example.expected.outputs is None and not may_be_invalid)
    return None if unwanted else example
