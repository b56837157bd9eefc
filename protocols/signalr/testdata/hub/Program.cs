// Hubs on real ASP.NET Core. Each takes ?run=NAME, keeps the runs apart, and counts
// for GET /counts/NAME what it was sent and what it sent on.
using System.Collections.Concurrent;
using System.Security.Claims;
using System.Text.Json;
using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.DataProtection;
using Microsoft.AspNetCore.SignalR;

var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
builder.Services.AddSignalR().AddHubOptions<Pinging>(options => options.KeepAliveInterval = TimeSpan.FromMilliseconds(100));
builder.Services.AddDataProtection().UseEphemeralDataProtectionProvider();
builder.Services.AddAuthentication().AddCookie().AddBearerToken();
builder.Services.AddAuthorization();

var app = builder.Build();
app.MapPost("/signin/{scheme}/{name}", (string scheme, string name) =>
    Results.SignIn(new ClaimsPrincipal(new ClaimsIdentity([new Claim(ClaimTypes.Name, name)], scheme)), authenticationScheme: scheme));
app.MapHub<Members>("/members");
app.MapHub<First>("/v1");
app.MapHub<Second>("/v2");
app.MapHub<Chat>("/chat");
app.MapHub<Pinging>("/pinging");
app.MapHub<Tutorial>("/tutorial");
app.MapHub<First>("/client").AddEndpointFilter(async (context, next) =>
    context.HttpContext.Request.Headers.Authorization == "Bearer from-the-app" ? await next(context) : Results.Unauthorized());
// As Azure's SDK does in default mode: the redirect has a token, and a copy of the client's query.
app.MapPost("/app/negotiate", (HttpRequest request) => Results.Text(
    $$"""{"negotiateVersion":0,"url":"http://{{request.Host}}/client/?hub=first&asrs.op=%2Fapp&{{request.QueryString.Value[1..]}}&asrs_request_id=a%2Bb","accessToken":"from-the-app","availableTransports":[]}""",
    "application/json"));
app.MapPost("/moved/negotiate", (HttpRequest request) => Results.Redirect($"/app/negotiate{request.QueryString}", preserveMethod: true));
app.MapGet("/counts/{name}", (string name) =>
{
    var run = Run.Named(name);
    return $$"""{"messages":{{run.Messages}},"deliveries":{{run.Deliveries}},"open":{{run.Rooms.Count(r => r.Key.Room == "all")}}}""";
});
app.Run($"http://127.0.0.1:{args[0]}");

class Run
{
    static readonly ConcurrentDictionary<string, Run> runs = new();
    public static Run Named(string name) => runs.GetOrAdd(name, _ => new Run());

    public long Messages, Deliveries, Calls;
    public readonly ConcurrentDictionary<(string Room, string Id), bool> Rooms = new();
}

abstract class Counting : Hub
{
    string Name => (string)Context.Items["run"];
    protected Run Run => Run.Named(Name);

    public override Task OnConnectedAsync()
    {
        Context.Items["run"] = Context.GetHttpContext().Request.Query["run"].ToString();
        return Join("all");
    }

    public override Task OnDisconnectedAsync(Exception exception)
    {
        foreach (var key in Run.Rooms.Keys.Where(key => key.Id == Context.ConnectionId))
            Run.Rooms.TryRemove(key, out _);
        return Task.CompletedTask;
    }

    protected Task Join(string room)
    {
        Run.Rooms[(room, Context.ConnectionId)] = true;
        return Groups.AddToGroupAsync(Context.ConnectionId, $"{Name}/{room}");
    }

    protected Task ToRoom(string room, string callback, params object[] arguments) =>
        Send(Clients.Group($"{Name}/{room}"), Run.Rooms.Count(r => r.Key.Room == room), callback, arguments);

    protected Task ToOne(string id, string callback, params object[] arguments) =>
        Send(Clients.Client(id), Run.Rooms.ContainsKey(("all", id)) ? 1 : 0, callback, arguments);

    Task Send(IClientProxy clients, int size, string callback, object[] arguments)
    {
        Interlocked.Increment(ref Run.Messages);
        Interlocked.Add(ref Run.Deliveries, size);
        return clients.SendCoreAsync(callback, arguments);
    }
}

class First : Counting
{
    const string Callback = "RecordLatency";

    public override async Task OnConnectedAsync()
    {
        await base.OnConnectedAsync();
        await Clients.Caller.SendAsync("OnConnected", Context.ConnectionId);
    }

    public Task Echo(IDictionary<string, object> data) => ToOne(Context.ConnectionId, Callback, Checked(data));
    public Task Broadcast(IDictionary<string, object> data) => ToRoom("all", Callback, Checked(data));
    public Task SendToGroup(IDictionary<string, object> data) => ToRoom(data["information.GroupName"].ToString(), Callback, Checked(data));
    public Task SendToClient(IDictionary<string, object> data) => ToOne(data["information.ConnectionId"].ToString(), Callback, Checked(data));
    public string GetConnectionId() => Context.ConnectionId;

    public async Task JoinGroup(string name)
    {
        await Join(name);
        await Clients.Caller.SendAsync("JoinGroup");
    }

    static object Checked(IDictionary<string, object> data)
    {
        var sent = DateTimeOffset.FromUnixTimeMilliseconds(((JsonElement)data["payload.Timestamp"]).GetInt64());
        if ((DateTimeOffset.UtcNow - sent).Duration().TotalMinutes > 5 || data["payload.MessageBlob"].ToString().Length != 2048)
            throw new HubException("the time or the size is wrong");
        return data;
    }
}

class Second : Counting
{
    const string Callback = "Measure";

    public Task Echo(long ticks, string payload) => ToOne(Context.ConnectionId, Callback, Checked(ticks), payload);
    public Task Broadcast(long ticks, string payload) => ToRoom("all", Callback, Checked(ticks), payload);
    public Task GroupBroadcast(string group, long ticks, string payload) => ToRoom(group, Callback, Checked(ticks), payload);
    public Task SendToConnection(string id, long ticks, string payload) => ToOne(id, Callback, Checked(ticks), payload);
    public Task JoinGroup(string name) => Join(name);

    static long Checked(long ticks) =>
        (DateTime.UtcNow - new DateTime(ticks)).Duration().TotalMinutes < 5 ? ticks : throw new HubException("the time is wrong");
}

class Chat : Counting
{
    public Task Say(string user, string text) => ToRoom("all", "Heard", new { user, text });
    public Task Knock() => ToOne(Context.ConnectionId, "Answer");
    public void Claim(string name)
    {
        if (name != Context.GetHttpContext().Request.Headers["X-Name"])
            throw new HubException("that is another user's name");
    }

    public async IAsyncEnumerable<int> Count(int count, int delay)
    {
        Interlocked.Increment(ref Run.Messages);
        for (var i = 0; i < count; i++)
        {
            await Task.Delay(delay);
            Interlocked.Increment(ref Run.Deliveries);
            yield return i;
        }
    }

    // It counts a message when it is cancelled.
    public async IAsyncEnumerable<int> Endless([System.Runtime.CompilerServices.EnumeratorCancellation] CancellationToken cancelled)
    {
        var run = Run;
        cancelled.Register(() => Interlocked.Increment(ref run.Messages));
        while (true)
        {
            await Task.Delay(50, cancelled);
            yield return 0;
        }
    }

    public void Whisper(string text) { }
    public void Hang(string text) => Context.Abort();

    public int Add(int a, int b) =>
        Interlocked.Increment(ref Run.Messages) % 2 == 1 ? a + b : throw new HubException("every other sum is too hard");
}

class Tutorial : Counting
{
    public override async Task OnConnectedAsync()
    {
        await base.OnConnectedAsync();
        await Task.Delay(20);
        await Clients.Caller.SendAsync("ReceiveMessage", "hub", "welcome");
    }

    public async Task SendMessage(string user, string message)
    {
        await Task.Delay(100);
        await ToRoom("all", "ReceiveMessage", user, message);
    }

    public async Task Flaky(string message)
    {
        await Task.Delay(5);
        if (Interlocked.Increment(ref Run.Calls) % 10 == 0)
            throw new HubException("the tenth call is unlucky");
        await Clients.Caller.SendAsync("ReceiveMessage", "hub", message);
    }
}

class Pinging : Counting;

[Authorize(AuthenticationSchemes = "Cookies,BearerToken")]
class Members : Counting
{
    // A name that is not the caller's counts as a delivery. The tenth call drops its connection.
    public void Claim(string name)
    {
        if (name != Context.User.Identity.Name)
            Interlocked.Increment(ref Run.Deliveries);
        if (Interlocked.Increment(ref Run.Messages) == 10)
            Context.Abort();
    }
}
