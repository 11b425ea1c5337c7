#!/usr/bin/env escript
%% Plays the scenarios of a file, as scenarios.ts does, and prints each one's events on a line.
-module(scenarios).
-mode(compile).
-export([main/1, init/1, start/1]).

main([File]) ->
    logger:set_primary_config(level, none),
    {ok, Scenarios} = file:consult(File),
    process_flag(trap_exit, true),
    [play(Scenario) || Scenario <- Scenarios].

play(#{top := Top, steps := Steps}) ->
    ets:new(events, [named_table, public, ordered_set]),
    ets:new(world, [named_table, public]),
    case start(Top) of
        {ok, Supervisor} -> [step(Step, Supervisor) || Step <- Steps];
        {error, _} -> note("no start", [])
    end,
    io:format("~s~n", [lists:join(",", [Text || {_, Text} <- ets:tab2list(events)])]),
    ets:delete(events),
    ets:delete(world).

note(Format, Args) -> ets:insert(events, {erlang:unique_integer([monotonic]), io_lib:format(Format, Args)}).

init(#{strategy := Strategy, maxRestarts := Most, children := Children}) ->
    {ok, {#{strategy => Strategy, intensity => Most, period => 3600}, [spec(Child) || Child <- Children]}}.

spec(#{id := Id, restart := Restart} = Child) ->
    Common = #{id => Id, restart => Restart, start => {?MODULE, start, [Child]}},
    case Child of
        #{children := _} -> Common#{type => supervisor};
        #{shutdown := kill} -> Common#{shutdown => brutal_kill};
        #{shutdown := Time} -> Common#{shutdown => Time}
    end.

start(#{id := Id, children := _} = Tree) -> remember(Id, supervisor:start_link(?MODULE, Tree));
start(#{id := Id, fails := Fails} = Child) ->
    case lists:member(ets:update_counter(world, {attempts, Id}, 1, {{attempts, Id}, 0}), Fails) of
        true -> note("fail ~s", [Id]), {error, cannot_start};
        false ->
            Parent = self(),
            Pid = spawn_link(fun() -> work(Parent, Child) end),
            receive {started, Pid} -> remember(Id, {ok, Pid}) end
    end.

%% A watcher keeps each process's exit reason, for whoever asks later.
remember(Id, {ok, Pid}) ->
    Starter = self(),
    Watcher = spawn(fun() ->
        Monitor = monitor(process, Pid),
        is_process_alive(Pid),
        Starter ! {watching, Pid},
        receive {'DOWN', Monitor, _, _, Reason} -> tell(Reason) end
    end),
    receive {watching, Pid} -> ets:insert(world, {Id, Pid, Watcher}) end,
    {ok, Pid};
remember(_, Failure) -> Failure.

tell(Reason) -> receive {why, From} -> From ! {self(), Reason}, tell(Reason) end.

reason(Watcher) -> Watcher ! {why, self()}, receive {Watcher, Reason} -> Reason end.

work(Parent, #{id := Id, stubborn := IsStubborn}) ->
    process_flag(trap_exit, true),
    note("start ~s", [Id]),
    Parent ! {started, self()},
    Reason = receive {'EXIT', _, Given} -> Given end,
    IsStubborn andalso timer:sleep(infinity),
    note("stop ~s ~s", [Id, Reason]),
    exit(Reason).

pid(Id) -> ets:lookup_element(world, Id, 2).
watcher(Id) -> ets:lookup_element(world, Id, 3).

list(Supervisor) ->
    try lists:reverse(supervisor:which_children(Supervisor)) catch exit:_ -> gone end.

until(Holds) -> Holds() orelse begin timer:sleep(1), until(Holds) end.

until_listed(Supervisor, Holds) ->
    until(fun() -> case list(Supervisor) of gone -> true; All -> Holds(All) end end).

step(['end', Id, Reason], Supervisor) ->
    {Pid, Watcher} = {pid(Id), watcher(Id)},
    exit(Pid, case Reason of killed -> kill; _ -> Reason end),
    reason(Watcher),
    until_listed(Supervisor, fun(All) -> not lists:keymember(Pid, 2, All) end);
step([running, Id], Supervisor) ->
    until_listed(Supervisor, fun(All) -> is_pid(element(2, lists:keyfind(Id, 1, All))) end);
step([replaced, Id, Other, Reason], Supervisor) ->
    Old = pid(Id),
    step(['end', Other, Reason], Supervisor),
    until(fun() -> pid(Id) =/= Old end);
step([list], Supervisor) ->
    case list(Supervisor) of
        gone -> note("list gone", []);
        All -> note("list ~s", [lists:join(" ", [[atom_to_list(Id), sign(Pid)] || {Id, Pid, _, _} <- All])])
    end;
step([add, Child], Supervisor) ->
    element(1, supervisor:start_child(Supervisor, spec(Child))) =:= ok orelse note("no child", []);
step([remove, Id], Supervisor) ->
    ok = supervisor:terminate_child(Supervisor, Id),
    supervisor:delete_child(Supervisor, Id);
step([stop], Supervisor) -> catch gen_server:stop(Supervisor);
step([kill], Supervisor) -> exit(Supervisor, kill);
step([wait, Id], _) -> reason(watcher(Id));
step([reason, Id], _) -> note("reason ~s ~s", [Id, reason(watcher(Id))]).

sign(Pid) when is_pid(Pid) -> "+";
sign(_) -> "-".
