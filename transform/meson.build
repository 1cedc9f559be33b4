transform_sources = files(
  'arithmetic.c',
  'ast.c',
  'bind.c',
  'call.c',
  'cast.c',
  'coerce.c',
  'comparison.c',
  'concatenation.c',
  'eval.c',
  'evaluator.c',
  'flink/casts.c',
  'flink/operators.c',
  'flink/warnings.c',
  'json_cache.c',
  'kernel.c',
  'lexer.c',
  'logic.c',
  'native_text.c',
  'nested.c',
  'parse_call.c',
  'parse_interval.c',
  'parser.c',
  'program.c',
  'rule/apply.c',
  'rule/bind.c',
  'rule/keys.c',
  'rule/parse.c',
  'special_forms.c',
  'temporal.c',
)
transform_libraries = [udf_dep, cc.find_library('m')]
subdir('builtins')
subdir('view')

transform_dep = declare_dependency(
  link_with: static_library('transform', transform_sources, dependencies: transform_libraries),
  dependencies: transform_libraries,
)
