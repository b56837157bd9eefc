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
	wanted  map[string]bool // the metrics that the figures need
	host    host
	all     allSeries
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
	e.wanted = metricsOf(e.figures)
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
	now := time.Now()
	var readings []stats.Reading
	totals, isHost := p.host()
	if isHost {
		readings = e.host.readings(totals, now)
	}
	for i := range e.figures {
		reading, found := e.figures[i].read(p, now)
		// The process and the series of an exporter are its own and its host's, not the target's.
		if found && !isHost || e.figures[i].asked {
			readings = append(readings, reading)
		}
	}
	switch {
	case isHost:
		return readings, nil
	case len(e.all.readings) == 0:
		return nil, errors.New("it has no metrics in the Prometheus text format")
	case len(readings) == 0:
		readings = append(readings, stats.Reading{Name: "series", Unit: stats.Count, Value: float64(len(e.all.readings))})
	}
	return append(readings, e.all.readings...), nil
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
	e.all.begin(time.Now())
	return readPage(http.MaxBytesReader(nil, response.Body, maxPage), e.wanted, &e.all)
}

func metricsOf(figures []figure) map[string]bool {
	wanted := map[string]bool{}
	for _, f := range figures {
		for _, metric := range slices.Concat(f.metrics, f.limits, nodeMetrics) {
			wanted[metric] = true
		}
	}
	return wanted
}

// A page holds the wanted samples of one scrape.
type page struct {
	samples model.Vector
	types   map[string]string // by family
}

// readPage parses only the lines of wanted metrics: pages can be large, and a
// fault in some other metric should not cost these. It hands every line to all.
func readPage(text io.Reader, wanted map[string]bool, all *allSeries) (page, error) {
	p := page{types: map[string]string{}}
	var kept bytes.Buffer
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxPage)
	for lines.Scan() {
		line := lines.Bytes()
		if declaration, ok := bytes.CutPrefix(line, []byte("# TYPE ")); ok {
			family, kind, _ := strings.Cut(string(declaration), " ")
			if all.declare(family, kind); wanted[family] || wanted[family+"_count"] || wanted[family+"_sum"] || wanted[family+"_bucket"] {
				p.types[family] = kind
			}
		} else if end := bytes.IndexAny(line, "{ \t"); end > 0 && line[0] != '#' {
			if all.add(line, end); wanted[string(line[:end])] {
				kept.Write(line)
				kept.WriteByte('\n')
			}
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
	case slices.Contains(levelsTypedAsCounters, metric):
	case own == "counter", own == "" && (family == "histogram" || family == "summary" || strings.HasSuffix(metric, "_total")):
		return stats.PerSecond
	case strings.HasSuffix(metric, "_bytes"):
		return stats.Bytes
	case strings.HasSuffix(metric, "_seconds"):
		return stats.Seconds
	}
	return stats.Count
}
