package openapi

import (
	"maps"
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

const shop = `
openapi: 3.1.0
servers: [{url: "https://{region}.example.com/{base}/", variables: {region: {default: eu}, base: {default: v2}}}]
security: [{token: []}]
paths:
  /items/{id}:
    parameters: [{name: id, in: path, schema: {type: integer, exclusiveMinimum: 99, multipleOf: 7}}]
    get:
      security: [{key: []}]
      parameters:
        - {name: tags, in: query, example: [a b, c]}
        - {name: sizes, in: query, required: true, explode: false, schema: {type: array, minItems: 2, items: {enum: [S, M]}}}
        - {name: filter, in: query, style: deepObject, examples: {one: {value: {max: 5}}}}
        - {name: cursor, in: query, schema: {type: string}}
        - {$ref: "parts.yaml#/tenant"}
    delete: {}
  /orders:
    post:
      requestBody: {content: {application/xml: {}, application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
    put:
      requestBody: {content: {application/x-www-form-urlencoded: {example: {note: "{a} & ${b}", secret: hunter2hunter2}}}}
    patch:
      requestBody: {content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}}}}}
  /broken:
    get: {parameters: [{$ref: "https://example.com/parts.yaml"}]}
components:
  securitySchemes: {token: {type: http, scheme: bearer}, key: {type: apiKey, in: query, name: api-key}}
  schemas:
    Base: &base {required: [id, ref], properties: {id: {type: integer, readOnly: True}, ref: {type: string, format: uuid}}}
    Order:
      allOf:
        - {<<: *base}
        - required: [zip, code, parent, pay]
          properties:
            zip: {type: string, example: 10115}
            code: {type: string, pattern: "^[A-Z]{2}-\\d+$", minLength: 6}
            parent: {$ref: "#/components/schemas/Order"}
            pay: {oneOf: [{type: "null"}, {type: number, maximum: 0.5, exclusiveMinimum: 0}]}
            unwanted: {type: string}
`

// imported returns a line for the target and for each request, and then the notes.
func imported(spec string, options traffic.Options) (string, error) {
	inputs := option.Recorded{Files: map[string][]byte{"parts.yaml": []byte("tenant: {name: X-Tenant, in: header, required: true, schema: {default: acme}}")}}
	inputs.Env = map[string]string{"KNEE_API_KEY": "hunter2"}
	result, err := Import(traffic.File{Name: "api.yaml", Reader: strings.NewReader(spec)}, inputs, options)
	if err != nil {
		return "", err
	}
	text := ""
	for _, request := range append([]plan.Request{{Settings: result.Plan.Settings}}, result.Plan.Mix...) {
		for _, s := range request.Settings {
			text += s.Name + " " + s.Value + "|"
		}
		text += "\n"
	}
	maps.Copy(inputs.Env, result.Secrets)
	result.Plan.Targets = []plan.TargetSpec{{URL: "http://h"}}
	_, err = plan.Build(result.Plan, inputs)
	return text + strings.Join(result.Notes, "\n"), err
}

func TestOperationsBecomeRequests(t *testing.T) {
	got, err := imported(shop, traffic.Options{Methods: []string{"ALL"}})
	want := `bearer ${KNEE_BEARER:-}|
path /v2/items/105?tags=a+b&tags=c&sizes=S,S&filter%5Bmax%5D=5&api-key=${KNEE_API_KEY}|header X-Tenant: acme|
method DELETE|path /v2/items/105|
method POST|path /v2/orders|body {"ref":"{uuid}","zip":"10115","code":"AA-111","pay":0.25}|header Content-Type: application/json|
method PUT|path /v2/orders|form note=\{a} & \$${b}|form secret=${KNEE_SECRET}|
method PATCH|path /v2/orders|multipart file={string:1024};filename=file.bin|
`
	if !strings.HasPrefix(got, want) || !strings.Contains(got, "GET /broken; the first because of api.yaml line 25: https://example.com/parts.yaml is not fetched") || err != nil {
		t.Errorf("got %v\n%s", err, got)
	}
	got, _ = imported(shop, traffic.Options{TargetPath: "/test"})
	if !strings.Contains(got, "path /test/items") || strings.Contains(got, "method P") || strings.Contains(got, "method D") || !strings.Contains(got, "left out 4 operations with other methods") {
		t.Errorf("by default:\n%s", got)
	}
}

func TestAKeyThatIsNotSetIsNotSent(t *testing.T) {
	for _, place := range []string{"query", "cookie"} {
		got, err := imported(strings.Replace(shop, "in: query, name: api-key", "in: "+place+", name: other", 1), traffic.Options{})
		if strings.Contains(got, "other=") || !strings.Contains(got, "export KNEE_OTHER") || err != nil {
			t.Errorf("in a %s: %v\n%s", place, err, got)
		}
	}
}

func TestPathStyles(t *testing.T) {
	for parameter, want := range map[string]string{
		"style: matrix, example: [3, 4]":                      ";id=3,4",
		"style: matrix, explode: true, example: [3, 4]":       ";id=3;id=4",
		"style: matrix, explode: true, example: {a: 1, b: 2}": ";a=1;b=2",
		"style: label, explode: true, example: [3, 4]":        ".3.4",
	} {
		got, err := imported("openapi: 3.0.0\npaths: {'/m/{id}': {get: {parameters: [{name: id, in: path, "+parameter+"}]}}}", traffic.Options{})
		if !strings.Contains(got, "path /m/"+want+"|") {
			t.Errorf("%s gave %s, %v", parameter, got, err)
		}
	}
}

func TestJSONWithEscapesThatYAMLLacks(t *testing.T) {
	got, err := imported("\ufeff{\n\t\"openapi\":\"3.0.0\",\"paths\":{\"\\/a\":{\"get\":{\"parameters\":[{\"name\":\"q\",\"in\":\"query\",\"example\":\"\\ud83d\\ude00\"}]}}}}", traffic.Options{})
	if !strings.Contains(got, "path /a?q=%F0%9F%98%80|") || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestWhatIsNoSpecification(t *testing.T) {
	bomb := "openapi: 3.0.0\na: &a [1,1,1,1,1,1,1,1,1]\n"
	for name := 'b'; name <= 'm'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 9) + "]\n"
	}
	for spec, want := range map[string]string{
		"":                       "is empty",
		"swagger: '2.0'":         "Swagger 2",
		"a: 1":                   "not OpenAPI 3",
		"{\n\"a\": 1,\n}":        "line 3 is not valid JSON",
		"a: 1\nb: [\nc: d: e":    "line ",
		"openapi: 3.0.0\npaths:": "no operation",
		"openapi: 3.0.0\npaths: {/a: {$ref: '#/nowhere'}}":                             "line 2: there is nothing at #/nowhere",
		bomb + "paths: {/a: {get: {parameters: [{name: q, in: query, example: *m}]}}}": "too large",
	} {
		if _, err := imported(spec, traffic.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", spec, err, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(shop)
	f.Fuzz(func(t *testing.T, spec string) {
		if got, err := imported(spec, traffic.Options{Methods: []string{"ALL"}}); got == "" && err == nil {
			t.Error("neither a mix nor an error")
		}
	})
}
