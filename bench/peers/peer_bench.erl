%% The Erlang peer. It speaks the protocol that harness.js describes.
%% Not named `peer`: OTP 25 has a module of that name, and its kernel needs it to boot.
-module(peer_bench).
-behaviour(gen_server).
-export([main/1, init/1, handle_call/3, handle_cast/2]).

-define(U32, 16#FFFFFFFF).
-define(SPINNERS, 8).
-define(CLIENTS, 100).

-record(request, {op, amount = 0, note = <<>>}).

%% A workload returns Result, or {Result, ExtraFigures}.
workloads() ->
    #{"spawn" => fun spawn_n/1, "skynet" => fun skynet/1, "pingpong" => fun pingpong/1,
      "ring" => fun ring/1, "select" => fun select/1, "idle" => fun idle/1, "timers" => fun timers/1,
      "fib" => fun fib/1, "fanout" => fun fanout/1, "latency" => fun latency/1, "call" => fun call/1,
      "hog-regex" => beside(fun stick_in_regex/0), "hog-exec" => beside(fun() -> os:cmd("sleep 1") end),
      "hog-memory" => beside(fun() -> exit(length(lists:seq(1, 100000000))) end), "hog-kill" => fun kill_stuck/1}.

main([Name, WarmUpSize, Size]) ->
    Workload = maps:get(Name, maps:merge(workloads(), savina:workloads())),
    measure(Workload, list_to_integer(WarmUpSize)),
    {Us, Result, Extra} = measure(Workload, list_to_integer(Size)),
    io:format("{\"ms\":~.3f,\"result\":~b~s}~n",
              [Us / 1000, Result, [io_lib:format(",\"~s\":~w", [Key, Value]) || {Key, Value} <- Extra]]),
    halt(0).

%% Each run gets a fresh process, so no heap or mailbox carries over.
measure(Workload, Size) ->
    {Pid, Ref} = spawn_monitor(fun() -> exit({timed, timer:tc(Workload, [Size])}) end),
    receive
        {'DOWN', Ref, process, Pid, {timed, {Us, {Result, Extra}}}} -> {Us, Result, Extra};
        {'DOWN', Ref, process, Pid, {timed, {Us, Result}}} -> {Us, Result, []};
        {'DOWN', Ref, process, Pid, Why} -> io:format(standard_error, "~p~n", [Why]), halt(1)
    end.

now_us() -> erlang:monotonic_time(microsecond).

%% Starts Task(I) for I in 0..N-1.
start(N, Task) -> start(0, N, Task).
start(N, N, _) -> ok;
start(I, N, Task) -> spawn(fun() -> Task(I) end), start(I + 1, N, Task).

%% Sums the next N messages.
gather(N) -> gather(N, 0).
gather(0, Sum) -> Sum;
gather(N, Sum) -> receive V -> gather(N - 1, Sum + V) end.

%% For a process about to get a huge mailbox: keeps it out of garbage collection.
collector() -> process_flag(message_queue_data, off_heap), self().

spawn_n(N) ->
    Parent = collector(),
    spawn_same(N, fun() -> Parent ! 1 end),
    gather(N).

spawn_same(0, _) -> ok;
spawn_same(N, Task) -> spawn(Task), spawn_same(N - 1, Task).

skynet(N) ->
    Self = self(),
    spawn(fun() -> skynet(Self, 0, N) end),
    gather(1).

skynet(Parent, First, 1) -> Parent ! First;
skynet(Parent, First, Size) ->
    skynet_children(self(), First, Size div 10, 10),
    Parent ! gather(10).

skynet_children(_, _, _, 0) -> ok;
skynet_children(Self, First, Step, Left) ->
    spawn(fun() -> skynet(Self, First, Step) end),
    skynet_children(Self, First + Step, Step, Left - 1).

pingpong(N) ->
    Self = self(),
    ping(spawn(fun() -> pong(Self, N) end), N, 0).

ping(_, 0, V) -> V;
ping(Peer, N, V) -> Peer ! V + 1, receive Next -> ping(Peer, N - 1, Next) end.

pong(_, 0) -> ok;
pong(Peer, N) -> receive V -> Peer ! V + 1 end, pong(Peer, N - 1).

ring(N) ->
    Self = self(),
    [First | Rest] = Pids =
        [spawn(fun() -> receive {next, Next} -> relay(Id, Next, Self) end end)
         || Id <- lists:seq(1, 503)],
    [Pid ! {next, Next} || {Pid, Next} <- lists:zip(Pids, Rest ++ [First])],
    First ! N,
    receive {winner, Winner} -> [Pid ! stop || Pid <- Pids], Winner end.

relay(Id, Next, Parent) ->
    receive
        0 -> Parent ! {winner, Id};
        stop -> ok;
        Token -> Next ! Token - 1, relay(Id, Next, Parent)
    end.

%% An unbuffered send blocks until it is taken, so each value is acknowledged.
select(N) ->
    Self = self(),
    [A, B, C, D] = [spawn(fun() -> produce(Self, P, N) end) || P <- [0, 1, 2, 3]],
    consume(N, A, B, C, D, 0).

produce(_, I, N) when I >= N -> ok;
produce(To, I, N) -> To ! {self(), I}, receive taken -> produce(To, I + 4, N) end.

consume(0, _, _, _, _, Sum) -> Sum;
consume(N, A, B, C, D, Sum) ->
    receive
        {A, V} -> A ! taken;
        {B, V} -> B ! taken;
        {C, V} -> C ! taken;
        {D, V} -> D ! taken
    end,
    consume(N - 1, A, B, C, D, Sum + V).

call(N) ->
    Parent = self(),
    {ok, Counter} = gen_server:start_link(?MODULE, 0, []),
    start(?CLIENTS, fun(First) -> deposit(Counter, First, N), Parent ! 1 end),
    ?CLIENTS = gather(?CLIENTS),
    Count = gen_server:call(Counter, #request{op = get}),
    ok = gen_server:stop(Counter),
    Count.

deposit(_, I, N) when I >= N -> ok;
deposit(Counter, I, N) ->
    gen_server:call(Counter, #request{op = add, amount = 1, note = <<"deposit">>}, infinity),
    deposit(Counter, I + ?CLIENTS, N).

init(Count) -> {ok, Count}.

handle_call(#request{op = get}, _From, Count) -> {reply, Count, Count};
handle_call(#request{op = add, amount = Amount}, _From, Count) ->
    Sum = Count + Amount,
    {reply, Sum, Sum}.

handle_cast(_Request, Count) -> {noreply, Count}.

idle(N) ->
    Parent = collector(),
    Before = rss_after_gc(),
    Pids = spawn_list(N, fun() -> receive go -> Parent ! 1 end end, []),
    await_parked(),
    After = rss_after_gc(),
    lists:foreach(fun(Pid) -> Pid ! go end, Pids),
    {gather(N), [{bytesPerTask, (After - Before) div N}]}.

spawn_list(0, _, Pids) -> Pids;
spawn_list(N, Task, Pids) -> spawn_list(N - 1, Task, [spawn(Task) | Pids]).

await_parked() ->
    case erlang:statistics(total_run_queue_lengths) of
        0 -> ok;
        _ -> erlang:yield(), await_parked()
    end.

%% Only the caller has garbage: the parked processes have allocated nothing.
rss_after_gc() ->
    garbage_collect(),
    {ok, File} = file:open("/proc/self/status", [read, raw]),
    {ok, Status} = file:read(File, 8192),
    ok = file:close(File),
    {match, [Kb]} = re:run(Status, "VmRSS:\\s+(\\d+)", [{capture, [1], list}]),
    list_to_integer(Kb) * 1024.

timers(N) ->
    Parent = collector(),
    start(N, fun(I) -> receive after I rem 100 + 1 -> Parent ! 1 end end),
    gather(N).

fib_sequential(N) when N < 2 -> N;
fib_sequential(N) -> fib_sequential(N - 1) + fib_sequential(N - 2).

fib(N) when N =< 20 -> fib_sequential(N);
fib(N) ->
    Self = self(),
    Child = spawn(fun() -> Self ! {self(), fib(N - 1)} end),
    Right = fib(N - 2),
    receive {Child, Left} -> Left + Right end.

xorshift(X, 0) -> X;
xorshift(X0, Rounds) when is_integer(X0), is_integer(Rounds) ->
    X = X0 band ?U32,
    A = X bxor ((X bsl 13) band ?U32),
    B = A bxor (A bsr 17),
    xorshift(B bxor ((B bsl 5) band ?U32), Rounds - 1).

fanout(N) ->
    Parent = collector(),
    start(N, fun(I) -> Parent ! xorshift(I + 1, 2000) end),
    gather(N) band ?U32.

latency(Ms) ->
    Self = self(),
    Deadline = now_us() + Ms * 1000,
    spawn(fun() -> T = now_us(), Self ! asleep, Self ! {late, probe(T, Deadline, [])} end),
    receive asleep -> ok end,
    start(?SPINNERS, fun(_) -> Self ! {spun, spin(Deadline, 1, 0)} end),
    Ran = lists:sum([receive {spun, R} -> R end || _ <- lists:seq(1, ?SPINNERS)]),
    receive {late, Late} -> {Ms, [{lateUs, Late}, {spinnersRan, Ran}]} end.

probe(T, Deadline, [_ | _] = Late) when T >= Deadline -> Late;
probe(T, Deadline, Late) ->
    receive after 1 -> ok end,
    Now = now_us(),
    probe(Now, Deadline, [max(0, Now - T - 1000) | Late]).

spin(Deadline, X, Ran) ->
    case now_us() < Deadline of
        true -> spin(Deadline, xorshift(X, 100000), 1);
        false -> Ran
    end.

%% PCRE gives up at its match limit, so this begins again.
stick_in_regex() ->
    re:run(lists:duplicate(50, $a) ++ "b", "^(a+)+$"),
    stick_in_regex().

%% As timeCalls in hogs.js.
beside(Neighbour) ->
    fun(Ms) ->
        {ok, Counter} = gen_server:start_link(?MODULE, 0, []),
        Ms > 1000 andalso spawn(fun() -> timer:sleep(200), Neighbour() end),
        {Ms, [{callMs, time_calls(Counter, now_us() + 1000 * Ms)}]}
    end.

time_calls(Counter, Deadline) ->
    {Us, _} = timer:tc(gen_server, call, [Counter, #request{op = get}]),
    timer:sleep(1),
    [Us / 1000 | case now_us() < Deadline of true -> time_calls(Counter, Deadline); false -> [] end].

kill_stuck(Kills) -> {Kills, [{killMs, [time_kill() || _ <- lists:seq(1, Kills)]}]}.

time_kill() ->
    {Pid, Ref} = spawn_monitor(fun stick_in_regex/0),
    timer:sleep(100),
    Start = now_us(),
    exit(Pid, kill),
    receive {'DOWN', Ref, process, Pid, _} -> (now_us() - Start) / 1000 end.
