%% The first of three Erlang nodes. It speaks the protocol that harness.js describes.
-module(cluster_bench).
-behaviour(gen_server).
-export([main/1, sink/1, init/1, handle_call/3, handle_cast/2]).

-define(NODES, ['b@127.0.0.1', 'c@127.0.0.1']).
-define(CLIENTS, 100).

main([Name, WarmUpSize, Size]) ->
    Adders = [Adder || Node <- ?NODES, {ok, Adder} <- [rpc:call(Node, gen_server, start, [?MODULE, [], []])]],
    Workload = maps:get(Name, #{"cluster-send" => fun send/1,
                                "cluster-calls" => fun(N) -> call_from(?CLIENTS, N, Adders) end,
                                "cluster-call" => fun(N) -> call_from(1, N, Adders) end}),
    Workload(list_to_integer(WarmUpSize)),
    {Us, Result} = timer:tc(Workload, [list_to_integer(Size)]),
    io:format("{\"ms\":~.3f,\"result\":~b}~n", [Us / 1000, Result]),
    halt(0).

send(N) ->
    [B, C] = [spawn_opt(Node, ?MODULE, sink, [0], [{message_queue_data, off_heap}]) || Node <- ?NODES],
    send(0, N div 2, B, C),
    count(B) + count(C).

send(N, N, _, _) -> ok;
send(Id, N, B, C) -> B ! {Id, <<"message">>}, C ! {Id, <<"message">>}, send(Id + 1, N, B, C).

count(Sink) -> Sink ! {count, self()}, receive {counted, Count} -> Count end.

sink(Count) ->
    receive
        {Count, _} -> sink(Count + 1);
        {count, From} -> From ! {counted, Count}
    end.

call_from(Lanes, N, Adders) ->
    Parent = self(),
    Run = fun(Lane) -> Parent ! {sum, call(lists:nth(Lane rem 2 + 1, Adders), Lane, Lanes, N, 0)} end,
    Callers = [spawn(fun() -> Run(Lane) end) || Lane <- lists:seq(0, Lanes - 1)],
    lists:sum([receive {sum, Sum} -> Sum end || _ <- Callers]).

call(_, I, _, N, Sum) when I >= N -> Sum;
call(Adder, I, Step, N, Sum) -> call(Adder, I + Step, Step, N, Sum + gen_server:call(Adder, {add, I}) - I).

init([]) -> {ok, none}.
handle_call({add, Amount}, _From, State) -> {reply, Amount + 1, State}.
handle_cast(_, State) -> {noreply, State}.
