-- Hooks of the mail_lua plugin.
function mail_user_created(user)
  for _, name in ipairs{"mail_lua_script", "missing"} do
    if user:plugin_getenv(name) then print(user.username, name, "is set") else print(name, "is unset") end
  end
  return 0
end
