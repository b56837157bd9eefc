package watch

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

const (
	maxPage = 32 << 20
	// maxWanted bounds the lines that are parsed, which take many times their size in memory.
	maxWanted = 2 << 20
)

var errTooManySeries = errors.New("the watched metrics have over 2 MB of series: watch one with fewer labels")

// An endpoint serves metrics in the Prometheus text format.
type endpoint struct {
	url     string
	client  *http.Client
	figures []figure
}

func endpointSource(text string) (Source, error) {
	address, list, _ := strings.Cut(text, "#")
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return Source{}, errors.New("write the endpoint as http://host:port/metrics")
	}
	asked, err := askedFigures(list)
	if err != nil {
		return Source{}, err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	e := &endpoint{
		url:     address,
		client:  &http.Client{Transport: transport, CheckRedirect: stayOnHost},
		figures: append(usualFigures(), asked...),
	}
	name := parsed.Host + strings.TrimSuffix(strings.TrimSuffix(parsed.Path, "/"), "/metrics")
	return Source{name: redact.Line(name), sample: e.sample, transport: transport}, nil
}

// stayOnHost keeps a token in the URL, which a redirect repeats as the referrer, from other hosts.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if next.URL.Hostname() != via[0].URL.Hostname() || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

func (e *endpoint) sample(ctx context.Context) ([]stats.Reading, error) {
	p, err := e.fetch(ctx)
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		// The usual advice names --sni, which concerns only the load.
		return nil, fmt.Errorf("%s (see --cacert and --insecure)", redact.Line(bad.Err.Error()))
	}
	if err != nil {
		return nil, errors.New(redact.Line(protocol.Cause(err), redact.URLSecrets(e.url)...))
	}
	var readings []stats.Reading
	now, anything := time.Now(), false
	for i := range e.figures {
		reading, found := e.figures[i].read(p, now)
		if found || e.figures[i].asked {
			readings = append(readings, reading)
		}
		anything = anything || found
	}
	if !anything {
		return nil, errors.New("it has no metric that knee knows: name some after a #, as in /metrics#queue_depth")
	}
	return readings, nil
}

func (e *endpoint) fetch(ctx context.Context) (page, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url, nil)
	if err != nil {
		return page{}, err
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	response, err := e.client.Do(request)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page{}, fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return readPage(http.MaxBytesReader(nil, response.Body, maxPage), e.wants)
}

func (e *endpoint) wants(metric string) bool {
	return slices.ContainsFunc(e.figures, func(f figure) bool { return slices.Contains(f.metrics, metric) })
}

// A page holds the wanted samples of one scrape.
type page struct {
	samples model.Vector
	types   map[string]string // by family
}

// readPage parses only the lines of wanted metrics: pages can be large, and a
// fault in some other metric should not cost these.
func readPage(text io.Reader, wanted func(metric string) bool) (page, error) {
	p := page{types: map[string]string{}}
	var kept bytes.Buffer
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxPage)
	for lines.Scan() {
		line := lines.Text()
		if declaration, ok := strings.CutPrefix(line, "# TYPE "); ok {
			family, kind, _ := strings.Cut(declaration, " ")
			if wanted(family) || wanted(family+"_count") || wanted(family+"_sum") || wanted(family+"_bucket") {
				p.types[family] = kind
			}
		} else if end := strings.IndexAny(line, "{ \t"); end > 0 && wanted(line[:end]) {
			kept.WriteString(line + "\n")
		}
		if kept.Len() > maxWanted {
			return page{}, errTooManySeries
		}
	}
	if err := lines.Err(); err != nil {
		return page{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err != nil {
		return page{}, errors.New("its metrics are not in the Prometheus text format")
	}
	for _, family := range families {
		samples, _ := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family) // fails only for a type, and none was given
		p.samples = append(p.samples, samples...)
	}
	return p, nil
}

// sum adds the series of a metric that have the given labels.
func (p page) sum(metric string, labels map[string]string) (total float64, found bool) {
	for _, sample := range p.samples {
		matches := string(sample.Metric[model.MetricNameLabel]) == metric
		for name, value := range labels {
			matches = matches && string(sample.Metric[model.LabelName(name)]) == value
		}
		if matches {
			total, found = total+float64(sample.Value), true
		}
	}
	return total, found
}

// unit says how a metric is shown: whatever only grows, as a rate.
func (p page) unit(metric string) stats.Unit {
	family := p.types[metric[:max(strings.LastIndex(metric, "_"), 0)]]
	switch own := p.types[metric]; {
	case own == "counter", own == "" && (family == "histogram" || family == "summary" || strings.HasSuffix(metric, "_total")):
		return stats.PerSecond
	case strings.HasSuffix(metric, "_bytes"):
		return stats.Bytes
	}
	return stats.Count
}
