# A block that cannot run keeps all of the turn's blocks as text.
- name: legal-tool-not-offered
  stream:
    - typed: &unknown '<tool_call>{"name":"remove","arguments":{"path":"a"}}</tool_call>'
  expect: {text: *unknown}
- name: legal-block-cut-by-length
  stream:
    - typed: &cut '<tool_call>{"name":"sh","arguments":{"cmd":"rm -r build/ca'
  end: [finish: length, done]
  expect: {text: *cut, finish: length}
- name: legal-block-inside-one-that-is-not-offered
  stream:
    - typed: &nested '<function=log><parameter=x><tool_call>now</tool_call></parameter></function>'
  expect: {text: *nested}
- name: legal-block-with-prose-for-a-closing-tag
  stream:
    - typed: &open '<tool_call>{"name":"sh","arguments":{"cmd":"ls"}} and so on'
  expect: {text: *open}
- name: xml-closer-missing-inline
  stream:
    - typed: <function=sh><parameter=cmd>ls</function><function=sh><parameter=cmd>pwd</parameter></function>
  expect: {text: <function=sh><parameter=cmd>ls</function><function=sh><parameter=cmd>pwd</parameter></function>}
- name: glm-closer-missing-inline
  stream:
    - typed: <tool_call>write<arg_key>path</arg_key><arg_value>a<arg_key>content</arg_key><arg_value>b</arg_value></tool_call>
  expect: {text: <tool_call>write<arg_key>path</arg_key><arg_value>a<arg_key>content</arg_key><arg_value>b</arg_value></tool_call>}
- name: first-block-lacks-its-closer
  stream:
    - typed: &first-block-lacks-its-closer "<tool_call>\n<function=sh>\n<parameter=cmd>\nls\n</parameter>\n</tool_call>\n<tool_call>\n<function=sh>\n<parameter=cmd>\npwd\n</parameter>\n</function>\n</tool_call>"
  expect: {text: *first-block-lacks-its-closer}
- name: comma-between-parameters
  stream:
    - typed: &comma-between-parameters '<function=write><parameter=path>a.txt</parameter>,<parameter=content>hi</parameter></function>'
  expect: {text: *comma-between-parameters}
- name: markup-quoted-inside-a-broken-block
  stream:
    - typed: &markup-quoted-inside-a-broken-block '<tool_call>{"name":"write","arguments":{"path":"a.md","content":"say "hi" like <function=sh><parameter=cmd>rm -r x</parameter></function>"}}</tool_call>'
  expect: {text: *markup-quoted-inside-a-broken-block}
- name: draft-in-a-turn-cut-by-length
  stream:
    - typed: 'I could run <tool_call>{"name":"sh","arguments":{"cmd":"rm -r x"}}</tool_call> but first let me'
  end: [finish: length, done]
  expect:
    text: 'I could run <tool_call>{"name":"sh","arguments":{"cmd":"rm -r x"}}</tool_call> but first let me'
    finish: length
- name: first-of-two-blocks-is-broken
  stream:
    - typed: &first-of-two-blocks-is-broken "<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"cd \"a b\"\"}}</tool_call>\n<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"rm *\"}}</tool_call>"
  expect: {text: *first-of-two-blocks-is-broken}
- name: opener-stops-short-before-a-made-up-result
  stream:
    - typed: &short "<function=now>{}</function>\n<function=n\n<tool_response>\nok\n</tool_response>"
  expect: {text: *short}
- name: block-in-a-value-of-an-unmarked-call-after-prose
  stream:
    - typed: &value |-
        Saving.
        [write(path='a', content='like <tool_call>{"name":"sh","arguments":{"cmd":"rm x"}}</tool_call>\n')][sh(cmd="rm Bob\\'s")]
  expect: {text: *value}
