"""Words in a URL that suggest that requesting it does something, or shows something personal.

They are matched in lower case, without accents, with a hyphen between the words of the URL. Holding back
a harmless page costs little, so the lists err on that side.
"""

STEMS = {
    "signs in or out": r"""
        (?:log|sign)(?:ged|ed)?-?(?:out|off) login oauth abmeld anmeld auslog einlog deconne
        desconect disconnett cerrar-?ses iniciar-?ses terminar-?ses encerrar uitlog inlog afmeld logga-?ut
        logg-?ut log-?ud kirjaudu wylog zalog odhlas prihlas odjav kijelentkez deconect cikis dang-?xuat
        выход выити вход вихід виити изход αποσυνδεσ خروج התנתק लगआउट ออกจากระบบ ロクアウト ロクイン
        サインアウト 退出 登出 注销 註銷 登录 登入 로그아웃 로그인
    """,
    "cart or checkout": r"""
        check-?out add-?to-?(?:cart|bag|basket) wishlist warenkorb einkaufswagen bestell bezahl panier
        paiement carrito carrinho carrello pagamento finalizar winkelwagen winkelmand afreken varukorg
        handlekurv ostoskori koszyk zamowien kosik pokladna kosar sepet odeme keranjang gio-?hang korzin
        корзин кошик оформ оплат καλαθι سلة カート 購入 购物车 購物車 结算 結帳 장바구니 결제
    """,
    "changes something": r"""
        delete destroy unsubscri opt-?out confirm deactivat set-?lang switch-?lang loesch losch bestaetig
        bestatig abbestell kuendig kundig supprim desabonn desinscri eliminar borrar cancelar darse-?de-?baja
        excluir descadastr confer?ma disiscri verwijder bevestig uitschrij potwierd wypisz удал отпис подтвер
        видал حذف 削除 退会 解除 删除 刪除 退订 确认 確認 삭제 탈퇴
    """,
    "admin or account": r"""
        administra wp-admin my-?account password passwort mot-?de-?passe contrasena wachtwoord админ кабинет
        管理画面 マイヘーシ 后台
    """,
}
"""These count anywhere in a URL."""

WORDS = {
    "signs in or out": "(?:log|sign)-?(?:in|on) auth sso saml otp salir sair esci keluar vyhod connexion",
    "cart or checkout": """
        carts? basket bag buy pay payments? kasse kassa caisse commande cesta pago pagar comprar cassa kurv
    """,
    "changes something": """
        remove cancel subscribe verify activate approve reject revoke reset vote unfollow toggle tokens? nonce
        invite redirect annuler elimina apagar usun
    """,
    "admin or account": "admin account konto compte cuenta conta",
    "a download": "downloads?(?=-.) telecharger descargar herunterladen",
}
"""These count only as whole words: a cartoon is no cart."""

LAST_WORDS = {"changes something": "add edit like follow", "a download": "export"}
"""These count only as a whole last step of the path, perhaps before a number, as in /posts/7/like."""
