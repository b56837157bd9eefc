// An ASP.NET Core application whose handler blocks a thread of a bounded pool. /metrics has
// the runtime's own instruments, named by OpenTelemetry's rules for Prometheus.
using System.Diagnostics.Metrics;
using System.Globalization;
using System.Text;

ThreadPool.SetMinThreads(12, 12);
ThreadPool.SetMaxThreads(12, 12);
var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
var app = builder.Build();
app.MapGet("/block", () => { Thread.Sleep(60); return "ok"; });
app.MapGet("/metrics", () =>
{
    var page = new StringBuilder();
    void Write(Instrument instrument, double value, ReadOnlySpan<KeyValuePair<string, object>> tags)
    {
        var counter = instrument.GetType().Name.StartsWith("ObservableCounter");
        var name = instrument.Name.Replace('.', '_') + instrument.Unit switch { "s" => "_seconds", "By" => "_bytes", _ => "" } + (counter ? "_total" : "");
        var labels = string.Join(",", tags.ToArray().Select(tag => $"{tag.Key.Replace('.', '_')}=\"{tag.Value}\""));
        page.Append(CultureInfo.InvariantCulture, $"# TYPE {name} {(counter ? "counter" : "gauge")}\n{name}{(labels == "" ? "" : "{" + labels + "}")} {value}\n");
    }
    using var listener = new MeterListener { InstrumentPublished = (instrument, self) => { if (instrument.IsObservable) self.EnableMeasurementEvents(instrument); } };
    listener.SetMeasurementEventCallback<long>((instrument, value, tags, _) => Write(instrument, value, tags));
    listener.SetMeasurementEventCallback<double>((instrument, value, tags, _) => Write(instrument, value, tags));
    listener.Start();
    listener.RecordObservableInstruments();
    return page.ToString();
});
app.Run("http://127.0.0.1:" + args[0]);
