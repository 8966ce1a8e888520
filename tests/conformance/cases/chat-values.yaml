# Python's literals inside strings, and one value where a list is wanted.
- name: python-words-and-lists-in-strings
  tools: &tools
    - name: find
      parameters:
        type: object
        properties:
          exact: {type: boolean}
          limit: {type: [integer, 'null']}
          words: {type: array, items: {type: string}}
          ids: {type: array, items: {type: integer}}
          flags: {type: array, items: {type: boolean}}
          kinds: {type: array, items: {enum: [red wine, tea]}}
          rows: {type: array, items: {type: array, items: {type: string}}}
          pair: {type: array, prefixItems: [{type: string}, {type: string}]}
          either: {type: [array, string], items: {type: string}}
          any: {type: array}
          range: {type: object, properties: {from: {type: integer}, open: {type: boolean}}}
          note: {type: string}
  stream:
    - call: {index: 0, id: c1, name: find, args: '{"exact": "True", "limit": "None", "ids": "(1, ''2'')", '}
    - call: {index: 0, args: '"words": "[''a, b'', \"it''s\"]", "range": "{''from'': 3, ''open'': False}"}'}
  expect:
    calls: [[c1, find, {exact: true, limit: ~, ids: [1, 2], words: ['a, b', "it's"], range: {from: 3, open: false}}]]
- name: single-values-for-lists
  tools: *tools
  stream:
    - call: {index: 0, id: c1, name: find, args: '{"words": "New York", "kinds": "red wine", "any": "a.py", "ids": 1'}
    - call: {index: 0, args: '2, "flags": true}'}
    - call: {index: 1, id: c2, name: find, args: '{"words": "12", "ids": "12"}'}
  expect:
    calls:
      - [c1, find, {words: [New York], kinds: [red wine], any: [a.py], ids: [12], flags: [true]}]
      - [c2, find, {words: ['12'], ids: [12]}]
- name: legal-values-that-were-right
  tools: *tools
  stream: [call: {index: 0, id: c1, name: find, args: &right '{"note": "[''a'']", "either": "a", "words": ["True"]}'}]
  expect: {calls: [[c1, find, *right]]}
- name: legal-values-with-two-readings
  tools: *tools
  quirks: {retries: 0}
  stream:
    - call: {index: 0, id: c1, name: find, args: &a '{"words": "ls -l", "ids": "1,2", "rows": "a", "pair": "a", "any": "1"}'}
    - call: {index: 1, id: c2, name: find, args: &b '{"words": "a,b", "ids": 1.5, "exact": "TRUE", "range": "{from: 1}"}'}
    - call: {index: 2, id: c3, name: find, args: &c '{"words": "[''a''] + b", "ids": "None", "any": "", "flags": 1}'}
    - call: {index: 3, id: c4, name: find, args: &d '{"words": "[''C:\\apps'']", "ids": "12345678901234567891", "any": "a\nb"}'}
    - call: {index: 4, id: c5, name: find, args: &e '{"rows": ["a", "b"]}'}
  expect: {calls: [[c1, find, *a], [c2, find, *b], [c3, find, *c], [c4, find, *d], [c5, find, *e]]}
